TAGS := apachekafka,interop,proof
ALL_PEERS := hand-written,streams,flink
PLATFORMS := linux-amd64 linux-arm64 darwin-amd64 darwin-arm64
VERSION = $(shell git describe --tags --always --dirty 2>/dev/null || echo devel)

# Many tests mostly wait for a server, so more run at once than a small machine has cores.
AT_ONCE := -p 4 -parallel 4

# The files of the checkout that match some patterns, and the tests among them that hold some text.
files = $(shell git ls-files --cached --others --exclude-standard $(foreach pattern,$(1),'$(pattern)'))
tests-with = $(shell grep -lE '$(1)' $(call files,*_test.go :!bench))
packages = $(addprefix ./,$(sort $(dir $(1))))

# Clients by other authors, which tests point at the product.
NODE_PEERS = $(dir $(call files,*/package.json :!bench))
NODE_MODULES = $(addsuffix node_modules,$(NODE_PEERS))
INTEROP_TESTS = $(call tests-with,^//go:build.*interop)

.PHONY: build demo test test-chaos fuzz test-kafka test-interop test-proof lint lint-go lint-scripts lint-java bench bench-full dist clean help

build: ## Build bin/projector and bin/query-api
	go build -o bin/ ./cmd/...

demo: build ## Run the shop with live traffic, on embedded servers
	bin/projector dev

test: ## Run the tests, with the race detector
	go test -race $(AT_ONCE) ./...

test-kafka: ## Run the tests that use a broker against Apache Kafka (needs Java 17 and Maven)
	testdata/kafka/with-kafka.sh go test $(AT_ONCE) -tags apachekafka $(call packages,$(call tests-with,testenv\.Brokers|^//go:build.*apachekafka))

test-interop: $(NODE_MODULES) ## Run the tests against other authors' clients (needs Node.js, Python and Chromium)
	go test $(AT_ONCE) -tags interop -run "^($$(grep -hoE '^func Test\w+' $(INTEROP_TESTS) </dev/null | cut -c 6- | paste -sd '|' -))\$$" \
		$(call packages,$(INTEROP_TESTS))

test-proof: ## Run Debezium, Apicurio, three Kafka brokers and random schemas (needs Java 17, Maven and Python); PROOF holds flags
	go test -tags proof -count 1 -timeout 1h -v ./internal/proof $(PROOF)

test-chaos: ## Run workers, rebuilds and rollbacks through 504 faults and 5 million events
	VIEWFOLD_CHAOS_FAULTS=504 VIEWFOLD_CHAOS_EVENTS=5040000 go test ./internal/chaos -run Seeded -count 1 -timeout 1h -v

FUZZTIME := 30s
fuzz: ## Run each fuzz test for FUZZTIME, with 2 GiB of memory for each process (needs Linux)
	ulimit -d 2097152 && git grep -oE '^func Fuzz\w+' | while IFS=': ' read -r file _ name; do \
		go test ./$$(dirname $$file) -run '^$$' -fuzz "^$$name\$$" -fuzztime $(FUZZTIME) </dev/null || exit 1; \
	done

lint: lint-go lint-scripts ## Run every linter (needs golangci-lint, shellcheck, ruff, mypy and Node.js)

lint-go:
	@unformatted=$$(gofmt -l $(call files,*.go)); [ -z "$$unformatted" ] || { echo "Run gofmt -w on:" $$unformatted; exit 1; }
	go vet -tags $(TAGS) ./...
	go -C bench vet -tags $(TAGS) ./...
	golangci-lint run ./...
	cd bench && golangci-lint run ./...

lint-scripts: $(NODE_MODULES)
	shellcheck .ci/run $(call files,*.sh)
	ruff check --no-cache --quiet .
	ruff format --no-cache --quiet --check .
	mypy --check-untyped-defs --ignore-missing-imports --cache-dir .cache/mypy $(call files,*.py)
	for peer in $(NODE_PEERS); do npm --prefix $$peer run --silent --if-present lint || exit 1; done

lint-java: ## Compile the Java of tests and benchmarks with warnings as errors (needs Java 17 and Maven)
	internal/proof/testdata/java/build.sh >/dev/null
	bench/peers/build.sh streams >/dev/null
	bench/peers/build.sh flink >/dev/null

bench: ## Measure against the hand-written consumer, in under two minutes; BENCH holds other arguments, such as BENCH=graphql
	go -C bench run . $(or $(BENCH),live latency --size 200000 --runs 1 --duration 2s --rate 20000)

bench-full: ## Measure every workload and the latency on Apache Kafka, with Kafka Streams and Flink too; it takes BENCH as well
	KAFKA_HEAP_OPTS="-Xms2g -Xmx2g -Xmn1536m -XX:+AlwaysPreTouch" \
	testdata/kafka/with-kafka.sh go -C bench run . $(if $(findstring --peers,$(BENCH)),,--peers=$(ALL_PEERS)) $(or $(BENCH),peers latency --workloads all)

dist: ## Pack both programs for each platform into dist/
	rm -rf dist
	for platform in $(PLATFORMS); do \
		name=viewfold-$(VERSION)-$$platform; \
		CGO_ENABLED=0 GOOS=$${platform%-*} GOARCH=$${platform#*-} go build -trimpath -ldflags='-s -w' -o dist/$$name/ ./cmd/... && \
		cp LICENSE README.md dist/$$name/ && tar -C dist -czf dist/$$name.tar.gz $$name && rm -r dist/$$name || exit 1; \
	done
	cd dist && shasum -a 256 *.tar.gz >SHA256SUMS

clean: ## Remove what was built or fetched
	rm -rf bin dist .cache $(NODE_MODULES)

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "%-13s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

%/node_modules: %/package.json
	npm --prefix $* install --no-audit --no-fund --ignore-scripts --loglevel=error
	@touch $@
