# Every key of format 1. It must load in every later release, so it is never edited.
version: 1
session_ttl_seconds: 7200
live_seconds: 600
operator_keys: ["sha256:1111111111111111111111111111111111111111111111111111111111111111"]
policies:
  everything:
    extends: default
    estimator: heuristic
    ratio: anchor
    plausibility: false
    calibration: false
    threshold_ratio: 0.7
    headroom: false
    hard_limit_ratio: 0.95
    retain_tokens: 8000
    response_reserve_tokens: 4000
    tool_reserve_tokens: 5000
    summary_tokens: 1000
    system_ratio: 0.1
    conversation_ratio: 0.5
    tools_ratio: 0.4
tenants:
  acme:
    api_keys: ["sha256:2222222222222222222222222222222222222222222222222222222222222222"]
    policy: own
    policies:
      own: {extends: everything, retain_ratio: 0.2}
    models:
      azure/prod-chat: {like: gpt-4o, context_window: 128000, input_cap: 100000, output_cap: 4096}
    requests_per_second: 50
    burst: 100
    max_sessions: 1000
