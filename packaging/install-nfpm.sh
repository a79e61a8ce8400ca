#!/usr/bin/env bash
# Puts the pinned nfpm into TOOLS/bin.
set -euo pipefail

tools=$1
version=v2.48.0

go version -m "$tools/bin/nfpm" 2>/dev/null | grep "/nfpm/v2[[:space:]]$version" >/dev/null && exit 0

echo "Installing nfpm $version"
# With a release's flags, so that the two share the compiled standard library.
GOGC=400 CGO_ENABLED=0 GOTOOLCHAIN=$(go env GOVERSION) GOBIN=$tools/bin \
	go install -trimpath -ldflags '-s -w' "github.com/goreleaser/nfpm/v2/cmd/nfpm@$version"
