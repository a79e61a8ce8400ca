#!/usr/bin/env bash
# install-node-program.sh TOOLS NAME ROLE puts the pinned packages of the testbed's folder NAME into
# TOOLS, and that folder's ROLE.mjs into TOOLS/bin as NAME-ROLE.
set -euo pipefail

tools=$1
name=$2
role=$3
source=$(dirname "$0")/../internal/test/testbed/$name
target=$tools/$name

mkdir -p "$target" "$tools/bin"
if ! cmp -s "$source/package-lock.json" "$target/installed.json"; then
	echo "Installing $name"
	cp "$source/package.json" "$source/package-lock.json" "$target"
	(cd "$target" && npm ci --ignore-scripts --no-audit --no-fund --loglevel=error)
	cp "$source/package-lock.json" "$target/installed.json"
fi
install -m 755 "$source/$role.mjs" "$target"
ln -sf "../$name/$role.mjs" "$tools/bin/$name-$role"
