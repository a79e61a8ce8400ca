#!/usr/bin/env bash
# Runs the tests of the packages given, nearly all under the race detector. A skipped test fails the run.
set -euo pipefail

tools=$1
shift
# shellcheck source=.ci/builds.sh
. "$(dirname "$0")/builds.sh"

export MQTTWALL_TEST_BINARY=$tools/bin/mqttwall MQTTWALL_TEST_STRICT=1
# A race ends the process, so that one inside the binary fails the test that drives it.
GORACE='halt_on_error=1 atexit_sleep_ms=0'
# By default the detector maps its memory anew for each large buffer. The page faults that follow
# cost more than the tests themselves, above all in a virtual machine.
export GORACE="$GORACE clear_shadow_mmap_threshold=$((1 << 30))"

# These compute for long on one goroutine, which the detector only makes ten times slower.
sequential='Test(FleetSimulation|ADeviceGetsWhatAFaultlessBrokerWouldSend|WorkIsBounded'
sequential+='|NoiseStaysBoundedAndAllowed|EveryTierOfCrowdsAllowsItsClients|ThePrintedRulesAllowAllThatWasSeen)'
with_sequential=()
while read -r dir; do
	if grep -qsE "^func $sequential\(" "$dir"/*_test.go; then with_sequential+=("$dir"); fi
done < <(go list -f '{{.Dir}}' "$@")

compiling raced go build -o "$MQTTWALL_TEST_BINARY" ./cmd/mqttwall
# The test of make dist then finds every package compiled.
compiling released go build -o /dev/null ./cmd/mqttwall

flags=(-count=1 -timeout=20m -v)
{
	failed=0
	raced go test "${flags[@]}" -skip "^$sequential\$" "$@" || failed=1
	[[ ${#with_sequential[@]} -eq 0 ]] || released go test "${flags[@]}" -run "^$sequential\$" "${with_sequential[@]}" || failed=1
	# What a Go version that has not been checked would build.
	raced go test "${flags[@]}" -tags pebblegozstd,safetls ./internal/edge/wire || failed=1
	exit $failed
} 2>&1 | awk -f "$(dirname "$0")/summary.awk"
