#!/usr/bin/env bash
# Puts the pinned aedes into TOOLS, and a program that runs it into TOOLS/bin.
set -euo pipefail

tools=$1
source=$(dirname "$0")/../internal/test/testbed/aedes
target=$tools/aedes

mkdir -p "$target" "$tools/bin"
if ! cmp -s "$source/package-lock.json" "$target/installed.json"; then
	echo "Installing aedes"
	cp "$source/package.json" "$source/package-lock.json" "$target"
	(cd "$target" && npm ci --ignore-scripts --no-audit --no-fund --loglevel=error)
	cp "$source/package-lock.json" "$target/installed.json"
fi
install -m 755 "$source/broker.mjs" "$target"
ln -sf ../aedes/broker.mjs "$tools/bin/aedes-broker"
