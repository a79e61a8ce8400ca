#!/usr/bin/env bash
# Puts the pinned golangci-lint into TOOLS/bin.
set -euo pipefail

tools=$1
version=2.12.2

# conda-forge's build does not know its own version, so a file records it.
installed=$tools/golangci-lint-$version.installed
[[ -e $installed && -x $tools/bin/golangci-lint ]] && exit 0

echo "Installing golangci-lint $version"
mkdir -p "$tools/bin"
rm -rf "$tools/conda" "$tools/bin/golangci-lint" "$tools"/golangci-lint-*.installed

# conda-forge's build takes seconds, and compiling it minutes.
if command -v micromamba >/dev/null &&
	micromamba create -q -y -p "$tools/conda" --override-channels -c conda-forge "golangci-lint=$version"; then
	ln -s ../conda/bin/golangci-lint "$tools/bin/golangci-lint"
else
	# The linter reads no code newer than the Go that built it, so use this module's.
	GOTOOLCHAIN=$(go env GOVERSION) GOBIN=$tools/bin go install "github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$version"
fi
touch "$installed"
