# The hosts that are known by name. Each key is the host's route in LiteLLM's spelling of a model.
#   aliases    other routes, and what the public catalogues call the host
#   addresses  its host names, where * stands for anything
#   paths      where its one API is, less a last version such as /v1. Any other path is a deployment
#   ids        a regular expression for model ids that no other host uses
#   makes      the families whose maker it is
#   lowers_windows  it resells many models with less than their makers' 1,000,000, so that is not assumed
#   streams_usage   its Chat Completions streams hold their usage unasked, as recorded traffic shows
aihubmix: {addresses: [aihubmix.com, api.aihubmix.com]}
ai21: {aliases: [ai21_chat], addresses: [api.ai21.com]}
amazon_nova: {addresses: [api.nova.amazon.com], makes: [nova]}
anthropic: {addresses: [api.anthropic.com], makes: [claude]}
avian: {addresses: [api.avian.io]}
azure:
  aliases: [azure_ai, azure_openai]
  addresses: ["*.openai.azure.com", "*.cognitiveservices.azure.com", "*.ai.azure.com"]
baseten: {addresses: [inference.baseten.co]}
bedrock:
  aliases: [amazon_bedrock, aws, bedrock_converse]
  addresses: ["bedrock-runtime*.amazonaws.com", "*.bedrock-runtime*.amazonaws.com"]
  ids: '^arn:aws[\w-]*:bedrock:|^(?:[a-z-]+\.)?(?:amazon|anthropic)\.[a-z]|^[a-z][a-z\d]*\.[a-z][^/]*-v?\d:\d$'
bedrock_mantle: {addresses: ["bedrock-mantle.*.api.aws"]}
cerebras: {aliases: [huggingface_cerebras], addresses: [api.cerebras.ai], streams_usage: true}
chatgpt: {aliases: [openai_codex], addresses: [chatgpt.com], paths: [/backend-api/codex]}
cloudflare: {addresses: [api.cloudflare.com], ids: '^@(?:cf|hf)/'}
cohere: {aliases: [cohere_chat], addresses: [api.cohere.ai, api.cohere.com]}
dashscope: {aliases: [alibaba], addresses: ["dashscope*.aliyuncs.com"], paths: [/compatible-mode], makes: [qwen]}
databricks:
  addresses: ["*.databricks.com", "*.azuredatabricks.net"]
  ids: ^databricks-
deepinfra: {addresses: [api.deepinfra.com], paths: [/v1/openai]}
deepseek: {addresses: [api.deepseek.com], makes: [deepseek], streams_usage: true}
fireworks_ai:
  aliases: [fireworks, huggingface_fireworks_ai]
  addresses: [api.fireworks.ai]
  paths: [/inference]
  ids: ^accounts/fireworks/
gemini:
  aliases: [google, google_genai, google_gla]
  addresses: [generativelanguage.googleapis.com]
  paths: [/v1beta/openai]
  makes: [gemini, gemma]
github_copilot: {aliases: [copilot], addresses: ["*.githubcopilot.com"], lowers_windows: true}
gmi: {addresses: [api.gmi-serving.com]}
groq: {aliases: [huggingface_groq], addresses: [api.groq.com], paths: [/openai], streams_usage: true}
hyperbolic: {aliases: [huggingface_hyperbolic], addresses: [api.hyperbolic.xyz]}
meta: {addresses: [api.meta.ai]}
meta_llama: {addresses: [api.llama.com]}
minimax: {addresses: [api.minimax.io, api.minimaxi.com]}
mistral: {aliases: [codestral], addresses: [api.mistral.ai, codestral.mistral.ai], makes: [mistral], streams_usage: true}
moonshot: {aliases: [moonshotai], addresses: [api.moonshot.ai, api.moonshot.cn], makes: [kimi]}
nebius: {aliases: [huggingface_nebius], addresses: ["api.*.nebius.com", "api.*.nebius.ai"]}
novita: {aliases: [huggingface_novita], addresses: [api.novita.ai]}
nscale: {aliases: [huggingface_nscale], addresses: [inference.api.nscale.com]}
nvidia_nim: {addresses: [integrate.api.nvidia.com]}
oci: {addresses: ["inference.generativeai.*.oraclecloud.com"]}
ollama:
  aliases: [ollama_chat]
  addresses: ["localhost:11434", "127.0.0.1:11434"]
  ids: ':(?:latest|cloud|e?[\d.x]+[mbt])(?:-[^/]*)?$'
openai: {addresses: [api.openai.com, "*.api.openai.com"], makes: [openai, gpt-oss]}
openrouter: {addresses: [openrouter.ai, "*.openrouter.ai"], paths: [/api], streams_usage: true}
ovhcloud: {aliases: [huggingface_ovhcloud], addresses: ["*.ai.cloud.ovh.net"]}
perplexity: {addresses: [api.perplexity.ai], streams_usage: true}
sambanova: {aliases: [huggingface_sambanova], addresses: [api.sambanova.ai]}
scaleway: {addresses: [api.scaleway.ai]}
snowflake: {addresses: ["*.snowflakecomputing.com"]}
together_ai:
  aliases: [together, togetherai, huggingface_together]
  addresses: [api.together.xyz, api.together.ai]
  streams_usage: true
vercel_ai_gateway: {aliases: [vercel], addresses: [ai-gateway.vercel.sh]}
vertex_ai:
  aliases: [google_vertex, vertex, vertex_ai_beta]
  addresses: ["*aiplatform.googleapis.com", "aiplatform.*.googleapis.com"]
  ids: '^(?:projects|publishers)/|^claude-[^/]*@20\d{6}$'
wandb: {addresses: [api.inference.wandb.ai]}
watsonx: {addresses: ["*.ml.cloud.ibm.com"]}
xai: {aliases: [x_ai], addresses: [api.x.ai, "*.api.x.ai"], makes: [grok]}
xiaomi_mimo: {addresses: [api.xiaomimimo.com], streams_usage: true}
zai: {aliases: [bigmodel, z_ai, zhipuai], addresses: [api.z.ai, open.bigmodel.cn], makes: [glm]}
