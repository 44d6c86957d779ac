PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
TOOLS := .tools
PYTHON_STUBS := service/ctxbudget/v1

.PHONY: demo test lint stubs stubs-python check-stubs bench bench-budgets redis

demo: $(VENV)/.demo
	$(BIN)/ctxbudget demo

# A file's tests share servers, so they run in one process and in their order.
test: $(VENV)/.dev redis
	$(BIN)/pytest -q -n 2 --dist loadfile

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	$(BIN)/buf lint protos

bench: $(VENV)/.bench redis
	$(BIN)/python -m tests.benchmarks.cost

bench-budgets: $(VENV)/.dev redis
	$(BIN)/python -m tests.benchmarks.budgets

redis:
	@sh tests/support/obtain-redis.sh $(TOOLS)

-include clients/clients.mk k8s/deploy.mk $(wildcard tests/*/*.mk)

stubs: stubs-python

check-stubs: stubs
	@changed=$$(git status --porcelain -- service/ctxbudget/v1 clients); test -z "$$changed" || \
		{ echo "$$changed"; echo "The stubs are stale: run 'make stubs' and commit."; exit 1; }

stubs-python: $(TOOLS)/protoc/.ready
	$(TOOLS)/protoc/bin/python service/scripts/generate_stubs.py $(PYTHON_STUBS)

$(VENV)/.runtime: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install -q -e .
	@touch $@

$(VENV)/.demo: $(VENV)/.runtime clients/python/pyproject.toml
	$(BIN)/pip install -q -e clients/python openai
	@touch $@

$(VENV)/.dev: $(VENV)/.demo
	$(BIN)/pip install -q -e '.[dev,fast]'
	@touch $@

$(VENV)/.bench: $(VENV)/.dev
	$(BIN)/pip install -q -e '.[bench]'
	@touch $@

# Generated code demands its generator's runtime or a later one, so the generator is an old one.
$(TOOLS)/protoc/.ready:
	$(PYTHON) -m venv $(TOOLS)/protoc
	$(TOOLS)/protoc/bin/pip install -q grpcio-tools==1.66.2 mypy-protobuf==3.6.0
	@touch $@
