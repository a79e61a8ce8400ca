#!/usr/bin/env bash
# Runs gofmt, golangci-lint and go vet on the packages given, tests included.
set -euo pipefail
# shellcheck source=.ci/builds.sh
. "$(dirname "$0")/builds.sh"

unformatted=$(go list -f '{{.Dir}}' "$@" | while read -r dir; do "$(go env GOROOT)/bin/gofmt" -l "$dir"/*.go; done)
if [[ -n $unformatted ]]; then
	printf 'Run gofmt -w on:\n%s\n' "$unformatted" >&2
	exit 1
fi

compiling raced golangci-lint run --allow-parallel-runners "$@"
compiling raced go vet "$@"
