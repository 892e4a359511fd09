MODULES := . $(patsubst %/go.mod,%,$(wildcard */go.mod))
GOLANGCI_LINT ?= golangci-lint

.PHONY: demo test lint bench

# Needs only Go. ARGS="-help" lists the flags for real servers.
demo:
	@go -C example run -tags gms_pure_go . $(ARGS)

# Starts the servers, tests every module with -race, and stops them.
test:
	@MODULES="$(MODULES)" scripts/test

lint:
	@unformatted=$$(gofmt -l .) && test -z "$$unformatted" || { echo "run gofmt -w on: $$unformatted"; exit 1; }
	@set -e; for module in $(MODULES); do \
		echo "== lint $$module"; \
		(cd $$module && go vet -tags gms_pure_go ./... && $(GOLANGCI_LINT) run ./...); \
	done

# Needs running servers: see docs/testing.md.
bench:
	@go -C bench run . $(ARGS)
