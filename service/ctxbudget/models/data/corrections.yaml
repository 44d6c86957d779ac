# Where the public catalogues are wrong or silent. The generator applies these, so run it after a change.
#   context_window, input_cap, output_cap  replace all that the catalogues say of the models on that host
- host: minimax
  models: [minimax-m2, minimax-m2.1, minimax-m2.5]
  context_window: 204_800
  source: https://platform.minimax.io/docs/api-reference/text-openai-api
- host: minimax
  models: [minimax-m2.1-lightning]
  context_window: 204_800
  source: https://vercel.com/ai-gateway/models/minimax-m2.1-lightning/uptime
- host: ollama
  models: [llama-3.1]
  context_window: 128_000
  source: https://ollama.com/library/llama3.1
- host: ollama
  models: [gemma-4-12b, gemma-4-26b]
  context_window: 262_144
  source: https://ollama.com/library/gemma4
- host: gemini
  models: [gemma-3-1b]
  context_window: 32_768
  source: https://ai.google.dev/gemma/docs/core/model_card_3
- host: gemini
  models: [gemini-2.5-flash-image]
  context_window: 65_536
  output_cap: 32_768
  source: https://github.com/BerriAI/litellm/blob/main/model_prices_and_context_window.json
- host: openrouter
  models: [claude-sonnet-4-5]
  context_window: 200_000
  output_cap: 64_000
  source: https://platform.claude.com/docs/en/models/sonnet-4-5/overview
- host: vercel_ai_gateway
  models: [claude-sonnet-4-5]
  context_window: 200_000
  output_cap: 64_000
  source: https://platform.claude.com/docs/en/models/sonnet-4-5/overview
