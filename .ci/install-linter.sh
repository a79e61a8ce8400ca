#!/usr/bin/env bash
# Puts the pinned golangci-lint into TOOLS/bin, unless it is on the PATH already.
set -euo pipefail

tools=$1
version=2.12.2

[[ $(golangci-lint version --short 2>/dev/null) == "$version" ]] && exit 0

echo "Installing golangci-lint $version"
mkdir -p "$tools/bin"
rm -rf "$tools/conda" "$tools/bin/golangci-lint"

# conda-forge's build takes seconds, and compiling it minutes.
if command -v micromamba >/dev/null &&
	micromamba create -q -y -p "$tools/conda" --override-channels -c conda-forge "golangci-lint=$version"; then
	ln -s ../conda/bin/golangci-lint "$tools/bin/golangci-lint"
else
	# The linter reads no code newer than the Go that built it, so use this module's.
	GOTOOLCHAIN=$(go env GOVERSION) GOBIN=$tools/bin go install "github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$version"
fi
