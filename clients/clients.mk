PYTHON_STUBS += clients/python/src/ctxbudget_client/v1

CLIENTS_VENV := $(TOOLS)/clients
NODE_MODULES := clients/typescript/node_modules
GO_BIN := $(abspath $(TOOLS))/go
GO_MODULE := ctxbudget.invalid/ctxbudget
GO_PACKAGE := Mctxbudget/v1/budget.proto=$(GO_MODULE)/budgetv1
PROTOC := $(TOOLS)/protoc/bin/python -m grpc_tools.protoc -Iprotos ctxbudget/v1/budget.proto

.PHONY: test-clients lint-clients stubs-typescript stubs-go

test-clients: $(CLIENTS_VENV)/.ready $(NODE_MODULES)/.ready redis
	cd clients/go && go test ./...
	$(CLIENTS_VENV)/bin/pytest -q tests/clients

lint-clients: $(CLIENTS_VENV)/.ready $(NODE_MODULES)/.ready $(GO_BIN)/staticcheck
	$(CLIENTS_VENV)/bin/mypy --config-file clients/python/mypy.ini
	cd clients/typescript && npm run --silent lint
	@unformatted=$$(gofmt -l clients/go tests/clients) && test -z "$$unformatted" \
		|| { echo "run gofmt -w on: $$unformatted"; exit 1; }
	cd clients/go && go vet ./... && $(GO_BIN)/staticcheck ./...

stubs: stubs-typescript stubs-go

stubs-typescript: $(TOOLS)/protoc/.ready $(NODE_MODULES)/.ready
	$(PROTOC) --plugin=$(NODE_MODULES)/.bin/protoc-gen-es \
		--es_out=clients/typescript/src/generated --es_opt=target=ts,import_extension=js

stubs-go: $(TOOLS)/protoc/.ready $(GO_BIN)/protoc-gen-go $(GO_BIN)/protoc-gen-go-grpc
	$(PROTOC) --plugin=$(GO_BIN)/protoc-gen-go --plugin=$(GO_BIN)/protoc-gen-go-grpc \
		--go_out=clients/go --go_opt=module=$(GO_MODULE),$(GO_PACKAGE) \
		--go-grpc_out=clients/go --go-grpc_opt=module=$(GO_MODULE),$(GO_PACKAGE)

# Apart from the server's environment, so that the providers' SDKs constrain nothing there.
$(CLIENTS_VENV)/.ready: pyproject.toml clients/python/pyproject.toml tests/clients/requirements.txt
	$(PYTHON) -m venv $(CLIENTS_VENV)
	$(CLIENTS_VENV)/bin/pip install -q -e . -e 'clients/python[proxy]' \
		-r tests/clients/requirements.txt
	@touch $@

$(NODE_MODULES)/.ready: clients/typescript/package-lock.json
	cd clients/typescript && npm ci --ignore-scripts
	@touch $@

$(GO_BIN)/protoc-gen-go: PACKAGE := google.golang.org/protobuf/cmd/protoc-gen-go@v1.36.12
$(GO_BIN)/protoc-gen-go-grpc: PACKAGE := google.golang.org/grpc/cmd/protoc-gen-go-grpc@v1.6.2
$(GO_BIN)/staticcheck: PACKAGE := honnef.co/go/tools/cmd/staticcheck@v0.8.2
$(addprefix $(GO_BIN)/,protoc-gen-go protoc-gen-go-grpc staticcheck): clients/clients.mk
	GOBIN=$(GO_BIN) go install $(PACKAGE)
	@touch $@
