#!/usr/bin/env bash
# Runs gofmt, golangci-lint and go vet on the packages given, tests included.
set -euo pipefail

unformatted=$(go list -f '{{.Dir}}' "$@" | while read -r dir; do "$(go env GOROOT)/bin/gofmt" -l "$dir"/*.go; done)
if [[ -n $unformatted ]]; then
	printf 'Run gofmt -w on:\n%s\n' "$unformatted" >&2
	exit 1
fi

# Both compile all dependencies. With the tests' flags, the tests need not do it again.
GOFLAGS="$(go env GOFLAGS) -race"
export GOFLAGS

golangci-lint run --allow-parallel-runners "$@"
go vet "$@"
