.PHONY: bench-retention

bench-retention: $(TOOLS)/integrations/.ready
	$(TOOLS)/integrations/bin/python -m tests.integrations.retention $(ARGS)
