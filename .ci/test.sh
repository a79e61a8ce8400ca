#!/usr/bin/env bash
# Runs the tests of the packages given under the race detector. A skipped test fails the run.
set -euo pipefail

tools=$1
shift

export MQTTWALL_TEST_BINARY=$tools/bin/mqttwall MQTTWALL_TEST_STRICT=1
# A race ends the process, so that one inside the binary fails the test that drives it.
GORACE='halt_on_error=1 atexit_sleep_ms=0'
# By default the detector maps its memory anew for each large buffer. The page faults that follow
# cost more than the tests themselves, above all in a virtual machine.
export GORACE="$GORACE clear_shadow_mmap_threshold=$((1 << 30))"

go build -race -o "$MQTTWALL_TEST_BINARY" ./cmd/mqttwall
go test -race -count=1 -timeout=20m -v "$@" 2>&1 | awk -f "$(dirname "$0")/summary.awk"
# What a Go version that has not been checked would build.
go test -race -count=1 -tags safetls ./internal/edge/wire
