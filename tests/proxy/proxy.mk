PROXY_VENV := $(TOOLS)/proxy
PROXY_UV := $(PROXY_VENV)/bin/uv

.PHONY: test-proxy test-agents bench-proxy

test-proxy: $(PROXY_VENV)/.ready
	$(PROXY_VENV)/bin/pytest -q tests/proxy --ignore tests/proxy/agents

test-agents: $(TOOLS)/agents/.ready
	$(PROXY_VENV)/bin/pytest -q tests/proxy/agents

bench-proxy: $(TOOLS)/peers/.ready
	$(PROXY_VENV)/bin/python -m tests.benchmarks.proxy $(ARGS)

$(PROXY_VENV)/.ready: pyproject.toml clients/python/pyproject.toml tests/proxy/requirements.txt
	$(PYTHON) -m venv $(PROXY_VENV)
	$(PROXY_VENV)/bin/pip install -q -e . -e 'clients/python[proxy]' -r tests/proxy/requirements.txt
	@touch $@

$(TOOLS)/agents/.ready: tests/proxy/agents/obtain-agents.sh tests/proxy/agents/package.json \
		| $(PROXY_VENV)/.ready
	sh $< $(@D) $(PROXY_UV)
	@touch $@

# Each in an environment of its own, as they need different releases of LiteLLM.
$(TOOLS)/peers/.ready: tests/proxy/proxy.mk | $(PROXY_VENV)/.ready
	$(PROXY_UV) venv -q --allow-existing --python $(PROXY_VENV)/bin/python $(@D)/litellm
	$(PROXY_UV) pip install -q --python $(@D)/litellm 'litellm[proxy]==1.108.22'
	$(PROXY_UV) venv -q --allow-existing --python $(PROXY_VENV)/bin/python $(@D)/headroom
	$(PROXY_UV) pip install -q --python $(@D)/headroom 'headroom-ai[proxy]==0.42.0'
	@touch $@
