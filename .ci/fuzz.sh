#!/usr/bin/env bash
# Runs each fuzz target of the packages given for TIME, and goes on after a failure.
set -euo pipefail

time=$1
shift

# go test prints a package's targets ahead of its "ok" line.
targets=$(go test -list '^Fuzz' "$@" | awk '
	/^Fuzz/ { names[n++] = $1 }
	$1 == "ok" { for (i = 0; i < n; i++) print $2, names[i]; n = 0 }')
if [[ -z $targets ]]; then
	echo "There is no fuzz target in $*" >&2
	exit 1
fi

failed=
while read -r package target; do
	echo "== $package $target"
	go test -run '^$' -fuzz "^$target\$" -fuzztime "$time" "$package" </dev/null || failed+=" $package:$target"
done <<<"$targets"

if [[ -n $failed ]]; then
	echo "Failed:$failed" >&2
	exit 1
fi
