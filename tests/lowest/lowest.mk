# The oldest version that pyproject.toml allows of each direct dependency of the service.
LOWEST := $(TOOLS)/lowest

.PHONY: test-lowest

# The demo runs twice: from the service alone, and then through the client, which calls Fit.
test-lowest: $(LOWEST)/.ready
	$(LOWEST)/bin/ctxbudget demo
	PYTHONPATH=clients/python/src $(LOWEST)/bin/ctxbudget demo
	$(LOWEST)/bin/pytest -q $(wildcard tests/pricing/test_media*.py tests/pricing/test_pdf*.py)

# The test tools come second, so that they are current and leave those versions alone.
$(LOWEST)/.ready: pyproject.toml tests/lowest/lowest.mk
	$(PYTHON) -m venv --clear $(LOWEST)
	$(LOWEST)/bin/pip install -q uv
	$(LOWEST)/bin/uv pip install -q --python $(LOWEST) --resolution lowest-direct -r pyproject.toml
	$(LOWEST)/bin/uv pip install -q --python $(LOWEST) --no-deps -e .
	$(LOWEST)/bin/uv pip install -q --python $(LOWEST) hypothesis openai pypdf pytest \
		pytest-asyncio trustme
	@touch $@
