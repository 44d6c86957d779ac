INTEGRATIONS := $(TOOLS)/integrations

.PHONY: test-integrations bench-survival bench-summaries

test-integrations: $(INTEGRATIONS)/.ready $(INTEGRATIONS)/vercel/.ready
	sh tests/support/obtain-llama-server.sh $(TOOLS)
	$(INTEGRATIONS)/bin/pytest -q tests/integrations

# ARGS are for the recorded runs. With none, the made-up runs follow, which need no recordings.
bench-survival: $(INTEGRATIONS)/.ready
	$(INTEGRATIONS)/bin/python -m tests.integrations.survival $(ARGS)
	$(if $(ARGS),,$(MAKE) bench-summaries)

bench-summaries: $(INTEGRATIONS)/.ready $(NODE_MODULES)/.ready redis
	$(INTEGRATIONS)/bin/python -m tests.integrations.summaries $(ARGS)

# Apart from the other environments, as these frameworks bring over a hundred packages.
$(INTEGRATIONS)/.ready: pyproject.toml clients/python/pyproject.toml tests/integrations/requirements.txt
	$(PYTHON) -m venv $(INTEGRATIONS)
	$(INTEGRATIONS)/bin/pip install -q uv
	$(INTEGRATIONS)/bin/uv pip install -q --python $(INTEGRATIONS) -e . -e 'clients/python[proxy]' \
		-r tests/integrations/requirements.txt
	@touch $@

# The client is installed from its tarball, as its README says.
$(INTEGRATIONS)/vercel/.ready: tests/integrations/vercel/package.json $(NODE_MODULES)/.ready \
		$(shell find clients/typescript/src -name '*.ts')
	rm -rf $(@D) && mkdir -p $(@D) && cp $< $(@D)
	cd clients/typescript && npm pack --silent --pack-destination $(abspath $(@D))
	cd $(@D) && npm install --ignore-scripts --no-audit --no-fund --loglevel error ./*.tgz
	@touch $@
