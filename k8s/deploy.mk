# The SDK's versions are BUILD!GRAFANA, so the one that sorts last is for an old Grafana.
GRAFANA_SDK := grafana-foundation-sdk==1769699379!11.6.0
COMPILE_PINS := $(TOOLS)/uv/bin/uv pip compile --quiet --system-certs --upgrade --universal \
	--python-version 3.13 --generate-hashes --only-binary :all: \
	--custom-compile-command 'make image-requirements'

.PHONY: test-deploy monitoring image-requirements

test-deploy: $(VENV)/.grafana-sdk $(TOOLS)/deploy/.ready redis
	$(BIN)/mypy k8s/scripts
	$(BIN)/pytest -q tests/deploy

monitoring: $(VENV)/.grafana-sdk
	$(BIN)/python -m k8s.scripts.generate k8s/components/monitoring

image-requirements: $(TOOLS)/uv/.ready
	$(COMPILE_PINS) pyproject.toml clients/python/pyproject.toml \
		--extra fast --extra exact --extra otel --extra proxy -o k8s/image/requirements.txt
	$(COMPILE_PINS) k8s/image/build-requirements.in -o k8s/image/build-requirements.txt

$(VENV)/.grafana-sdk: $(VENV)/.dev k8s/deploy.mk
	$(BIN)/pip install -q '$(GRAFANA_SDK)'
	@touch $@

$(TOOLS)/deploy/.ready: tests/deploy/obtain-tools.sh
	sh $< $(TOOLS)/deploy
	@touch $@

$(TOOLS)/uv/.ready:
	$(PYTHON) -m venv $(TOOLS)/uv
	$(TOOLS)/uv/bin/pip install -q 'uv>=0.13'
	@touch $@
