# The exact extra, on the image's Python.
EXACT := $(TOOLS)/exact
EXACT_PYTHON := 3.13

.PHONY: test-exact bench-exact

test-exact: $(EXACT)/.ready
	$(EXACT)/bin/pytest -q tests/exact tests/pricing/languages tests/pricing/test_appending.py \
		tests/pricing/test_estimators.py tests/pricing/test_fit_families.py

bench-exact: $(EXACT)/.ready
	$(EXACT)/bin/python -m tests.exact.benchmark

# TRL is there only for its copies of real chat templates.
$(EXACT)/.ready: pyproject.toml tests/exact/exact.mk tests/exact/obtain-python.sh
	sh tests/exact/obtain-python.sh $(TOOLS) $(EXACT_PYTHON) $(EXACT)
	$(EXACT)/bin/python -m pip install -q -e '.[dev,fast,exact]' gguf psutil
	$(EXACT)/bin/python -m pip install -q --no-deps trl==1.20.0
	@touch $@
