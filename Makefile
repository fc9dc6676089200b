GOLANGCI_VERSION := 2.12.2
GOLANGCI := bin/golangci-lint-$(GOLANGCI_VERSION)
# Test files are left out, since many break the rules of replay on purpose, to see what the engine does then.
TASKHUB_VET := "$(CURDIR)/bin/taskhub-vet" -tests=false
BUF_VERSION := v1.75.0
AZURITE := test/azurite/node_modules/.package-lock.json
SDK := test/js/node_modules/.package-lock.json
DRIVER := test/browser/node_modules/.package-lock.json

# The race detector would make SQLite's own code, which runs on one goroutine at
# a time, many times slower.
RACE := -race '-gcflags=github.com/ncruces/go-sqlite3-wasm/...=-race=false'
# These move much data or repeat one call many times. That is slow there, and has no race to find.
RACE += -skip 'WhereverItFails|CutOffAnywhere|FaultAtEach|AwkwardIDs|Largest|ExpandsPast|Runaway|Endless|CannotCommit|CannotDo|BeforeAnyWrite|JavaScript|InABrowser|Manifests|Alert|EveryPlan|MemoryCap|Chaos|Fuzz|^TestPostgres|TooLarge|PlansMade|AYearOf'

# Less time in the garbage collector, for the compiler as well as the tests.
test soak lint dist: export GOGC = 400

# The linter's cache holds absolute paths. If two checkouts shared it, one would be told of files in the other.
lint: export GOLANGCI_LINT_CACHE = $(CURDIR)/bin/lint-cache

.PHONY: test soak dist listings fuzz tools postgresql prometheus lint bench bench-more generate

# The script says what is missing. It runs again at the end, since skipped tests would otherwise go unnoticed.
test: postgresql prometheus $(if $(shell command -v npm),$(AZURITE) $(SDK) $(DRIVER))
	@test/missing.sh
	go mod download
	go test $(TESTFLAGS) -vet=off -parallel 3 -timeout 20m ./...
	go test $(TESTFLAGS) -vet=off -parallel 3 $(RACE) ./test ./test/talk ./test/schedules ./test/reset ./test/move ./taskhub ./worker ./session/... ./server/... ./partition ./task ./storage/sqlite ./storage/postgres
	go test $(TESTFLAGS) -vet=off $(RACE) ./test/sim -run 'TestSeeds$$' -seeds 30
	cd bench && go test $(TESTFLAGS) -vet=off ./...
	@test/missing.sh

# Every back end at full size, every package under the race detector, and the other systems' builds.
soak: postgresql prometheus $(AZURITE) $(SDK) $(DRIVER)
	SOAK=1 go test $(TESTFLAGS) -tags soak -parallel 3 -timeout 3h ./...
	SOAK=1 go test $(TESTFLAGS) -parallel 3 -timeout 1h $(RACE) $$(go list ./... | grep -v /sim)
	go test $(TESTFLAGS) -timeout 1h $(RACE) ./test/sim -run 'TestSeeds$$'
	$(MAKE) dist

# An archive of the standalone binary for each platform, one of the source, and their checksums.
PLATFORMS := source $(foreach os,linux darwin windows,$(os)/amd64 $(os)/arm64)
dist:
	rm -rf dist
	CGO_ENABLED=0 GOFLAGS="$$(go env GOFLAGS) -trimpath -buildvcs=auto" go run ./internal/release/dist $(PLATFORMS)

# Writes the files in api, and the two reference pages, from the code.
listings:
	UPDATE_LISTINGS=1 go test -count=1 -run TestListing ./cli ./server ./test/manual

# By default the fuzzer may spend a minute on shrinking each input that it finds interesting.
fuzz:
	grep -roE --include='*_test.go' '^func Fuzz\w+' . | while IFS=': ' read -r file _ name; do \
		go test $$(dirname $$file) -run '^$$' -fuzz "^$$name$$" -fuzztime 2m -fuzzminimizetime 10x || exit; done

tools: $(GOLANGCI) $(AZURITE) $(SDK) $(DRIVER)

# Fetches conda-forge's PostgreSQL if none is installed and micromamba is at hand.
HAS_POSTGRESQL = $(PGTEST_BIN)$(wildcard bin/postgresql/bin/initdb /usr/lib/postgresql/*/bin/initdb)$(shell command -v initdb)
postgresql:
	$(if $(HAS_POSTGRESQL),,$(if $(shell command -v micromamba),micromamba create -qy -p $(CURDIR)/bin/postgresql -c conda-forge postgresql))

# Unpacks Debian's Prometheus if none is at hand. Installing the package would start a service.
HAS_PROMETHEUS = $(wildcard bin/prometheus/usr/bin/promtool)$(shell command -v prometheus >/dev/null && command -v promtool)
UNPACK_PROMETHEUS = mkdir -p bin/prometheus && cd bin/prometheus && apt-get download -qq prometheus && dpkg -x *.deb . && rm *.deb
prometheus:
	-$(if $(HAS_PROMETHEUS),,$(if $(shell command -v apt-get),$(UNPACK_PROMETHEUS)))

lint: $(GOLANGCI)
	@unformatted=$$(gofmt -l .); test -z "$$unformatted" || { echo "gofmt would change: $$unformatted"; exit 1; }
	go build ./...
	go vet -tags soak ./...
	go mod tidy -diff
	go build -o bin/taskhub-vet ./cmd/taskhub-vet
	$(TASKHUB_VET) ./...
	$(GOLANGCI) run ./...
	cd bench && go vet ./... && $(TASKHUB_VET) ./... && go mod tidy -diff && ../$(GOLANGCI) run ./...

# taskhub beside its peers. BENCHFLAGS=-help lists the choices.
bench: postgresql
	cd bench && go run . $(BENCHFLAGS)

# The other figures in the docs.
bench-more: postgresql $(if $(shell command -v npm),$(AZURITE))
	go test ./test -run '^$$' -bench . -skip 'Failover|Million|Memory|Endurance|OldSnapshot|WaitingCallers' -benchtime 5s -count 3
	go test ./test -run '^$$' -bench 'Million|Memory|OldSnapshot|WaitingCallers' -benchtime 1x -timeout 30m
	go test ./test/flow ./test/talk ./test/schedules ./test/growth -p 1 -run '^$$' -bench . -benchtime 1x -count 3 -timeout 1h
	go test ./test/encryption -run '^$$' -bench RateWithAKey -benchtime 20x
	go test ./test -run '^$$' -bench Failover -benchtime 10x
	go test ./storage/azure -run '^$$' -bench . -benchtime 10s

# The edit gives the generated code its own registries; see internal/protocol/protocol.go.
generate:
	cd internal/protocol && go run github.com/bufbuild/buf/cmd/buf@$(BUF_VERSION) generate
	perl -pi -e 's/File: protoimpl.DescBuilder\{/TypeRegistry: types,\n$$&\nFileRegistry: Files,/' internal/protocol/*.pb.go
	gofmt -w internal/protocol

# Building it takes minutes, so conda-forge's build is used where micromamba is at hand.
$(GOLANGCI):
	if command -v micromamba && micromamba create -qy -p $(CURDIR)/bin/conda -c conda-forge golangci-lint=$(GOLANGCI_VERSION); \
	then mv bin/conda/bin/golangci-lint $@ && rm -rf bin/conda; \
	else GOBIN=$(CURDIR)/bin go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$(GOLANGCI_VERSION) && mv bin/golangci-lint $@; fi

test/%/node_modules/.package-lock.json: test/%/package-lock.json
	cd test/$* && npm ci
