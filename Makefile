GOLANGCI_VERSION := v2.15.0
GOLANGCI := bin/golangci-lint-$(GOLANGCI_VERSION)
AZURITE := test/azurite/node_modules/.package-lock.json

# The race detector would make SQLite's own code, which runs on one goroutine at
# a time, many times slower.
RACE := -race '-gcflags=github.com/ncruces/go-sqlite3-wasm/...=-race=false'
# These repeat one call with a fault at each request. That is slow there, and has no race to find.
RACE += -skip 'WhereverItFails|CutOffAnywhere'

# Less time in the garbage collector, for the compiler as well as the tests.
test soak lint: export GOGC = 400

.PHONY: test soak lint bench

# The run without the race detector is the one with the full-sized cases.
# Without Node.js the tests that need Azurite are skipped, and say so.
test: $(if $(shell command -v npm),$(AZURITE))
	go mod download
	go test $(TESTFLAGS) -parallel 3 ./...
	go test $(TESTFLAGS) -parallel 3 $(RACE) ./...

soak: $(AZURITE)
	SOAK=1 go test $(TESTFLAGS) -parallel 3 -timeout 1h ./test

lint: $(GOLANGCI)
	@unformatted=$$(gofmt -l .); test -z "$$unformatted" || { echo "gofmt would change: $$unformatted"; exit 1; }
	go build ./...
	go vet ./...
	go mod tidy -diff
	$(GOLANGCI) run ./...

bench: $(if $(shell command -v npm),$(AZURITE))
	go test ./test -run '^$$' -bench . -skip Failover -benchtime 5s -count 3
	go test ./test -run '^$$' -bench Failover -benchtime 10x
	go test ./storage/azure -run '^$$' -bench . -benchtime 10s

$(GOLANGCI):
	GOBIN=$(CURDIR)/bin go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(GOLANGCI_VERSION)
	mv bin/golangci-lint $@

$(AZURITE): test/azurite/package-lock.json
	cd test/azurite && npm ci
