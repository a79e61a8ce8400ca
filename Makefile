# Tools that are installed for the tests, and the binary that they drive, go here.
TOOLS := $(CURDIR)/.tools
export PATH := $(TOOLS)/bin:$(PATH):/usr/sbin
# The linter's cache holds absolute paths, so one shared between checkouts gives false findings.
export GOLANGCI_LINT_CACHE := $(TOOLS)/lint-cache

# make test PACKAGES=./rules/... narrows the checks.
PACKAGES ?= ./...

.PHONY: bench build dist nfpm fuzz soak test lint tools generate

build:
	CGO_ENABLED=0 go build -trimpath -buildvcs=auto -ldflags "-X main.version=$(VERSION)" -o mqttwall ./cmd/mqttwall

test: lint nfpm
	bash .ci/test.sh "$(TOOLS)" $(PACKAGES)

lint: tools
	bash .ci/lint.sh $(PACKAGES)

tools:
	bash .ci/install-packages.sh
	bash .ci/install-linter.sh "$(TOOLS)"
	bash .ci/install-node-program.sh "$(TOOLS)" aedes broker
	bash .ci/install-node-program.sh "$(TOOLS)" mqttjs client

# Writes the reference pages that are made from the code.
generate:
	go test ./internal/config -run Reference -update
	go test ./internal/tools/explain -update

# make dist PLATFORMS=linux/amd64 FORMATS=deb VERSION=v1.2.3 narrows and names a release.
DIST ?= dist
export FORMATS ?= archive deb rpm
dist: $(if $(filter deb rpm,$(FORMATS)),nfpm)
	bash packaging/dist.sh "$(DIST)"

nfpm:
	bash packaging/install-nfpm.sh "$(TOOLS)"

# Runs every fuzz target in PACKAGES, each for FUZZTIME.
FUZZTIME ?= 1m
fuzz:
	bash .ci/fuzz.sh $(FUZZTIME) $(PACKAGES)

# make soak SOAK=--help lists the flags.
soak:
	bash .ci/install-packages.sh
	go run ./internal/test/cmd/soak $(SOAK)

# make bench BENCH="relay held" picks rows; BENCH=--help lists them and the flags.
bench:
	bash .ci/bench.sh "$(TOOLS)" $(BENCH)
