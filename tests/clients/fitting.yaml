# `session.send` and the HTTP layer of every client run these, against a real server and the
# stand-in provider. test_fitting.py plays the harness, which keeps its full history.
#
# A case:
#   via       `send` or `http`, where it is not both
#   format    OPENAI_CHAT, unless it says otherwise; `path` is the provider's, where it is unusual
#   options   the session's. The provider's true `window` is 20,000, unless it says otherwise
#   settings  fields of every request; `headers` likewise; `gzip` compresses the replies
#   only_streams   the provider refuses a request that is not streamed
#   numbered_ids   call ids are call_1 and so on, as in any other conversation, and not random
#   hidden    text that no call to the service may hold
#   host      what the service is told after the provider's address; `labels` likewise
#   summary_path, summary_fields   where summary calls must go, and what they must have
# A step sends one request. It may have a `path`, `window` and `host` of its own.
#   turns     the history: a system prompt, the task, and that many tool calls of 1,000 tokens
#   agent     a word in each result from turn `from` on, to tell histories apart
#   edits     changes to that request, as in conformance.yaml
#   marked    the index of the message that has the cache marker
#   script    the provider's next replies, as a status and a body or a list of events; null lets its
#             model answer. `summary_script` is for summary calls alone
#   broken    a status that the service gives to every call of a method
#   restart   save the state first, and go on from it; with `new_process`, go on with none
# and checks:
#   calls     a pattern for the provider's calls: each is a `summary` or a `turn`
#   rpcs      a pattern for the service's: `whole` or `+N` (Decide), `fit`, and the reports `usage`,
#             `error` and `unchecked`
#   status    what the harness gets; the default is 200. The body must be the provider's own
#   sent      `as it was`, or `as before`: beginning with the last step's messages, markers aside
#   holds     text in the last call to the provider; `lacks` is the opposite
#   fitted    the response's x-ctxbudget-fitted header. A request sent as it was must get none
#   told      a pattern for the events: actions, remedies, and `summary-made` or `summary-failed`
#   session   the `same` as in the last step, that of the `first`, a `new` one, or its id

a request that fits goes out as it was, and later ones need only an appended Decide:
  steps:
    - {turns: 1, calls: turn, rpcs: fit usage, sent: as it was, told: CONTINUE}
    - {turns: 2, calls: turn, rpcs: \+2 usage, sent: as it was, told: CONTINUE, session: same}
    - {turns: 2, calls: turn, rpcs: \+0 usage, sent: as it was, session: same}

a request that nearly fills the window is not touched:
  options: {context_window: 20000}
  steps:
    - {turns: 16, calls: turn}
    - {turns: 18, calls: turn, sent: as it was}

a summary is made once, and later steps send the same prefix:
  options: &small {context_window: 10500}
  steps: &summarised
    - {turns: 2, calls: turn}
    - turns: 12
      calls: &fitted (summary )+turn
      rpcs: \+\d+ (fit )+usage
      told: &compacted COMPACT (summary-made )+SUMMARIZED CONTINUE
      holds: [the task, one grain ship a day, "Day 12:"]
      lacks: [result 2 of]
      fitted: summarized
    - {turns: 13, calls: turn, rpcs: \+\d usage, sent: as before, told: CONTINUE, fitted: summarized, session: same}
    - {turns: 24, calls: *fitted, holds: [the task, "Day 24:"], lacks: [result 12 of]}
    - {turns: 25, calls: turn, rpcs: \+\d usage, sent: as before, session: same}

the same for Anthropic: {format: ANTHROPIC_MESSAGES, options: *small, steps: *summarised}
the same for Responses: {format: OPENAI_RESPONSES, options: *small, steps: *summarised}
the same for Gemini: {format: GEMINI, options: *small, steps: *summarised}
the same for Bedrock: {format: BEDROCK_CONVERSE, options: *small, steps: *summarised}

the view outlives a restart, and a summary that is reused is no news:
  options: *small
  steps:
    - &fit {turns: 12, calls: *fitted, told: *compacted}
    - {turns: 13, restart: true, calls: turn, rpcs: fit usage, sent: as before, told: CONTINUE, fitted: summarized, session: same}

a new process with no saved state finds the summary and the session:
  options: *small
  steps:
    - *fit
    - {turns: 13, new_process: true, calls: turn, sent: as before, fitted: summarized, session: same}

the view outlives a retry, a new system prompt, new tools and a replaced last message:
  options: *small
  steps:
    # An answer that the conversation was seen to gain proves it to be the same one.
    - {turns: 1, calls: turn}
    - *fit
    - {turns: 12, calls: turn, sent: as before, session: same}
    - turns: 13
      edits: [[[messages, 0, content], It is Tuesday.], [[tools, 0, function, description], Reads.]]
      calls: turn
      holds: [It is Tuesday., Reads., one grain ship a day]
      session: same
    - {turns: 13, edits: [[[messages, 27, content], another result]], calls: turn, holds: [another result, one grain ship a day]}

a history that begins otherwise starts afresh:
  options: *small
  steps:
    - *fit
    - {turns: 3, agent: other, calls: turn, sent: as it was}
    - {turns: 12, agent: other, calls: *fitted, holds: [result 12 of other]}

one user's summary never reaches another who has the same opening:
  via: http
  numbered_ids: true
  options: *small
  steps:
    - {turns: 12, edits: &ann [[[messages, 0, content], Ann's code is private-ann.]], calls: *fitted, holds: [a day. private-ann]}
    - {turns: 12, edits: &bob [[[messages, 0, content], Bob's code is private-bob.]], calls: *fitted, lacks: [private-ann]}
    - {turns: 13, edits: [[[messages, 0, content], Cy's code is private-cy.]], calls: *fitted, lacks: [private-ann, private-bob]}
    - {turns: 13, edits: *ann, calls: turn, lacks: [private-bob, private-cy]}
    - {turns: 13, edits: *bob, calls: turn, lacks: [private-ann, private-cy]}

a side call on a smaller model does not shrink the agent's next request:
  window: 1000000
  settings: {model: gpt-4.1}
  steps:
    - {turns: 140, calls: turn, sent: as it was}
    - {turns: 140, edits: [[[model], gpt-4o]], calls: *fitted}
    - {turns: 141, calls: turn, sent: as it was, session: first}

a limit at one path of a host does not bind another:
  via: http
  steps:
    - &big {turns: 18, path: /big/v1/chat/completions, host: /big, window: 20000, calls: turn, sent: as it was}
    - &little {turns: 14, agent: second, path: /little/v1/chat/completions, host: /little, window: 12000, calls: "(turn )?(summary )+turn"}
    - {<<: *little, agent: third}
    - {<<: *big, turns: 19, session: first}

the same history at two hosts is two sessions:
  via: http
  steps:
    - {turns: 1, calls: turn}
    - {turns: 2, path: /other/v1/chat/completions, host: /other, calls: turn, session: new}
    - {turns: 2, calls: turn, rpcs: \+2 usage, session: first}

a key in the path is not part of the host:
  via: http
  path: /provider-secret-0123456789/v1/chat/completions
  host: /db0f8b1b
  hidden: provider-secret
  steps: [{turns: 1, calls: turn}]

cache markers are followed with their ttl, and do not pile up:
  format: ANTHROPIC_MESSAGES
  options: *small
  steps: &marked
    - {turns: 12, marked: -1, calls: *fitted}
    - {turns: 13, marked: -1, calls: turn, rpcs: \+2 usage, sent: as before}
    - {turns: 14, marked: -3, calls: turn, rpcs: \+2 usage, sent: as before}

the same for OpenAI's breakpoints: {options: *small, steps: *marked}

an oversized result is shortened once, and its marker is not kept:
  format: ANTHROPIC_MESSAGES
  options: *small
  steps:
    - turns: 1
      edits: &huge [[[messages, 2, content, 0, content], words 40000]]
      marked: -1
      calls: turn
      told: SHORTENED CONTINUE
      fitted: shortened
    - {turns: 2, edits: *huge, marked: -1, calls: turn, sent: as before, fitted: shortened}

what the user has just sent is never cut, so the provider's own error reaches the caller:
  options: {context_window: 20000}
  steps:
    - {turns: 0, edits: &contract [[[messages, 1, content], words 21000]], calls: turn, sent: as it was, told: CANNOT_FIT.*, status: 400}

an agent whose tool output comes as user messages can have those shortened:
  options: {context_window: 10500, shorten_user_messages: true}
  steps:
    - turns: 0
      edits: [[[messages, 2], {role: assistant, content: cat log}], [[messages, 3], {role: user, content: words 21000}]]
      calls: turn
      fitted: shortened

a lower output limit is not remembered:
  options: {context_window: 20000}
  steps:
    - {turns: 1, edits: [[[max_tokens], 19900]], calls: turn, told: OUTPUT_LOWERED CONTINUE, lacks: ["19900"], fitted: output_lowered}
    - {turns: 2, calls: turn, sent: as it was}

without summaries the provider is asked nothing more:
  options: {context_window: 10500, summaries: false}
  steps:
    - {turns: 12, calls: turn, holds: [the task, "Day 12:"], lacks: [result 2 of]}
    - {turns: 13, calls: turn, sent: as before}

a compaction line in tokens is obeyed:
  options: {compact_at_tokens: 9000}
  steps: [*fit]

observing changes no byte, and never sends twice:
  options: {context_window: 10500, observe: true}
  steps:
    - {turns: 12, calls: turn, rpcs: fit usage, sent: as it was, told: .*observed-SUMMARIZED.*}
    - {turns: 13, window: 12000, calls: turn, rpcs: .*error, sent: as it was, status: 400, told: .*observed-CAUSE_PROVIDER_REFUSED}
    - {turns: 1, script: [[429, Slow down.]], calls: turn, status: 429, told: CONTINUE}

an observed stream is not asked for its usage:
  via: http
  options: {observe: true}
  settings: {stream: true}
  steps: [{turns: 1, calls: turn, sent: as it was}, {turns: 2, calls: turn, sent: as it was}]

a refusal is cured and the harness never sees it:
  window: 12000
  steps:
    - {turns: 14, calls: turn (summary )+turn, rpcs: fit error .* usage, holds: [the task]}
    - {turns: 15, calls: turn, sent: as before}

an overflow inside an HTTP 200 is cured too:
  steps:
    - turns: 12
      script: [[200, &overflow {error: {message: "prompt is too long: 14000 tokens > 12000 maximum"}}]]
      calls: turn (summary )+turn

an overflow that follows a stream's opening events is cured:
  via: http
  format: OPENAI_RESPONSES
  settings: {stream: true}
  steps:
    - turns: 12
      script:
        - - 200
          - - &created {type: response.created, response: {id: resp_1}}
            - &in_progress {type: response.in_progress, response: {id: resp_1}}
            - type: response.failed
              response: {id: resp_1, error: {code: context_length_exceeded, message: The maximum context length is 9000.}}
      calls: turn (summary )+turn
    - turns: 12
      agent: other
      edits: [[[model], $MODEL-other]]
      script: [[200, [*created, *in_progress, {type: error, code: context_length_exceeded, message: The maximum context length is 9000.}]]]
      calls: turn (summary )+turn

the same after pings:
  via: http
  format: ANTHROPIC_MESSAGES
  settings: {stream: true}
  steps:
    - {turns: 12, script: [[200, [{type: ping}, {type: ping}, {<<: *overflow, type: error}]]], calls: turn (summary )+turn}

an answer that the window cut off is asked for again, and kept if that fails:
  format: ANTHROPIC_MESSAGES
  steps:
    - turns: 12
      script:
        - &cut_off [200, {type: message, content: [{type: text, text: The ships}], stop_reason: model_context_window_exceeded, usage: {input_tokens: 12400, output_tokens: 2}}]
      calls: turn (summary )+turn
    - {turns: 0, edits: [[[model], $MODEL-other], [[messages, 0, content], words 12400]], script: [*cut_off], calls: turn}

any other error reaches the harness as it came:
  steps:
    - {turns: 1, script: [[429, {error: {message: Slow down.}}]], calls: turn, rpcs: fit error, status: 429}
    - {turns: 1, script: [[500, not JSON]], calls: turn, status: 500}
    - {turns: 1, script: [[400, {error: {message: Bad temperature.}}]], calls: turn, status: 400}

an error for a request that was changed says so too:
  options: *small
  steps:
    - *fit
    - {turns: 13, script: [[500, Sorry.]], calls: turn, status: 500, fitted: summarized}

a refusal that nothing cures is not sent for ever:
  steps:
    - turns: 0
      script: [&no [400, {error: {message: Context size has been exceeded.}}], *no, *no, *no, *no, *no]
      calls: turn( turn){0,4}
      status: 400

a request that cannot fit is sent anyway:
  options: *small
  steps:
    - turns: 0
      edits: [[[tools, 0, function, description], words 13000]]
      calls: turn
      told: CANNOT_FIT
      sent: as it was

a summary call that fails costs no history, and its error reaches the harness if it must:
  window: 12000
  steps:
    - turns: 14
      summary_script: &busy [&slow [429, {error: {message: Rate limit reached.}}], *slow, *slow, *slow, *slow, *slow]
      calls: turn( summary)+
      told: .*summary-failed.*
      status: 429
    - {turns: 14, calls: *fitted, told: .*SUMMARIZED CONTINUE}

a request that can go without its summary does, and the next steps do not ask again at once:
  options: {compact_at_tokens: 9000}
  steps:
    - {turns: 12, summary_script: &failing [&oops [500, Sorry.], *oops, *oops, *oops], calls: *fitted, sent: as it was}
    - {turns: 13, summary_script: *failing, calls: turn, sent: as it was}

a polite refusal is not taken for a summary:
  options: *small
  steps:
    - turns: 12
      summary_script: [[200, {choices: [{message: {role: assistant, content: Sure.}, finish_reason: stop}]}]]
      calls: summary (summary )+turn
      told: COMPACT .*summary-failed .*summary-made SUMMARIZED CONTINUE
      holds: [one grain ship a day]

a host that only streams gives summaries:
  via: http
  only_streams: true
  options: *small
  settings: {stream: true}
  summary_fields: {stream: true}
  steps: [{<<: *fit, holds: [one grain ship a day]}]

another model may write the summaries:
  options: {context_window: 10500, summary_model: gpt-4o-mini}
  summary_fields: {model: gpt-4o-mini}
  steps: [{<<: *fit, lacks: [gpt-4o-mini]}]

the same where the URL names the model:
  via: http
  format: GEMINI
  options: {context_window: 10500, summary_model: gemini-2.5-flash}
  summary_path: /v1beta/models/gemini-2.5-flash:generateContent
  steps: [*fit]

with the service down requests go out as they were, or by the shortcut, and are still reported:
  options: *small
  steps:
    - {turns: 1, broken: &down {Decide: INTERNAL, Fit: INTERNAL}, calls: turn, rpcs: fit unchecked, sent: as it was}
    - *fit
    - {turns: 13, broken: *down, calls: turn, rpcs: \+2 unchecked, sent: as before, fitted: summarized}
    - {turns: 14, broken: *down, calls: turn, sent: as before}
    - {turns: 15, calls: turn, rpcs: fit usage, sent: as before, session: same}

a ticket that cannot be extended leads to Fit:
  options: *small
  steps:
    - *fit
    - {turns: 13, broken: {Decide: FAILED_PRECONDITION}, calls: turn, rpcs: \+2 fit usage, sent: as before}

a body that the service refuses goes out as it was:
  steps:
    - {turns: 1, edits: [[[messages, 1, role], narrator]], calls: turn, rpcs: fit unchecked, sent: as it was}

keys reach the provider, and never the service:
  format: ANTHROPIC_MESSAGES
  options: *small
  settings:
    api_key: provider-secret-1
    mcp_servers: [{type: url, name: files, url: "https://files.invalid", authorization_token: provider-secret-2}]
  hidden: provider-secret
  steps:
    - *fit
    - {turns: 13, script: [[401, {error: {message: "The key provider-secret-1 is wrong."}}]], calls: turn, status: 401}

keys in a header or the query do not reach the service:
  via: http
  path: /v1/chat/completions?key=provider-secret-1
  headers: {authorization: Bearer provider-secret-2, api-key: provider-secret-3}
  options: *small
  hidden: provider-secret
  steps:
    - *fit
    - {turns: 13, script: [[401, "provider-secret-1 provider-secret-2 provider-secret-3"]], calls: turn, status: 401}

a branch needs no summary of its own:
  via: http
  options: *small
  steps:
    - *fit
    - {turns: 13, agent: first, from: 13, calls: turn, session: same}
    - {turns: 13, agent: second, from: 13, calls: turn, holds: [one grain ship a day], lacks: [of first]}
    - {turns: 14, agent: second, from: 13, calls: turn, rpcs: \+2 usage, session: same}

a reminder at the end of each request does not start a session:
  via: http
  steps:
    - {turns: 1, edits: [[[messages, 4], &reminder {role: user, content: Keep going.}]], calls: turn}
    - {turns: 2, edits: [[[messages, 6], *reminder]], calls: turn, session: same}

a system prompt that changes at each step does not start a session:
  via: http
  steps:
    - {turns: 1, edits: [[[messages, 0, content], It is 9:00.]], calls: turn}
    - {turns: 2, edits: [[[messages, 0, content], It is 9:01.]], calls: turn, rpcs: fit usage, session: same}

headers name the session and add labels, and are not sent on:
  via: http
  headers: {x-ctxbudget-session: $SESSION, x-ctxbudget-label-user: ann, x-ctxbudget-unknown: "1"}
  options: {labels: {team: port}}
  labels: {team: port, user: ann}
  steps:
    - {turns: 1, calls: turn, session: $SESSION, sent: as it was}
    - {turns: 1, agent: other, calls: turn, session: $SESSION}

a chat stream is asked for its usage, which the harness does not see:
  via: http
  options: *small
  settings: {stream: true}
  steps:
    - {turns: 1, calls: turn, rpcs: fit usage, holds: [include_usage]}
    - {turns: 12, calls: *fitted, holds: [include_usage]}
    - {turns: 13, edits: [[[stream_options], {include_usage: true}]], calls: turn}

a host that refuses to give usage is asked without:
  via: http
  settings: {stream: true}
  steps:
    - {turns: 1, script: [[400, {error: {message: "Unknown field: stream_options"}}]], calls: turn turn, sent: as it was}
    - {turns: 2, calls: turn, sent: as it was}

a summary is streamed where the agent's URL asks for a stream:
  via: http
  format: GEMINI
  path: /v1beta/models/$MODEL:streamGenerateContent?alt=sse
  options: *small
  steps: [*fit]

compressed replies are read:
  via: http
  gzip: true
  window: 12000
  steps:
    - {turns: 14, calls: turn (summary )+turn}
    - {turns: 15, edits: [[[stream], true]], calls: turn, rpcs: \S+ usage}

Azure's deployments are model calls:
  via: http
  path: /openai/deployments/$MODEL/chat/completions?api-version=2025-01-01
  host: /openai/deployments/$MODEL
  options: *small
  steps: [{turns: 12, edits: [[[model], null]], calls: *fitted}]

Vertex's Claude is a model call:
  via: http
  format: ANTHROPIC_MESSAGES
  path: /v1/projects/p/locations/global/publishers/anthropic/models/$MODEL:rawPredict
  host: /v1/projects/p/locations/global/publishers
  options: *small
  steps: [{turns: 12, edits: [[[model], null]], calls: *fitted}]

a signed request is measured and passed on:
  via: http
  format: BEDROCK_CONVERSE
  headers: {authorization: AWS4-HMAC-SHA256 Credential=provider-secret}
  options: *small
  hidden: provider-secret
  steps:
    - {turns: 12, calls: turn, rpcs: whole usage, sent: as it was, told: COMPACT}
    - {turns: 13, calls: turn, rpcs: \+2 usage, sent: as it was, session: same}

other endpoints pass untouched:
  via: http
  format: ANTHROPIC_MESSAGES
  path: /v1/messages/count_tokens
  options: *small
  steps:
    - {turns: 12, script: [[200, {input_tokens: 7}]], calls: turn, rpcs: "", sent: as it was}
