# Tools that are installed for the tests, and the binary that they drive, go here.
TOOLS := $(CURDIR)/.tools
export PATH := $(TOOLS)/bin:$(PATH):/usr/sbin

# make test PACKAGES=./rules/... narrows the checks.
PACKAGES ?= ./...

.PHONY: build test lint tools generate

build:
	CGO_ENABLED=0 go build -o mqttwall ./cmd/mqttwall

test: lint
	bash .ci/test.sh "$(TOOLS)" $(PACKAGES)

lint: tools
	bash .ci/lint.sh $(PACKAGES)

tools:
	bash .ci/install-packages.sh
	bash .ci/install-linter.sh "$(TOOLS)"

# Writes the reference pages that are made from the code.
generate:
	go test ./internal/config -run Reference -update
	go test ./internal/explain -update
