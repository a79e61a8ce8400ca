#!/usr/bin/env bash
# Installs the peers, builds mqttwall, and runs the benchmarks with the arguments after TOOLS.
set -euo pipefail

tools=$1
shift
nats=v2.15.3
export CGO_ENABLED=0 PATH=$tools/bin:$PATH

bash "$(dirname "$0")/install-packages.sh" bench
if [[ $("$tools/bin/nats-server" --version 2>/dev/null) != *" $nats" ]]; then
	echo "Installing nats-server $nats"
	GOBIN=$tools/bin go install "github.com/nats-io/nats-server/v2@$nats"
fi

tags=
[[ " $*" != *" --pprof"* ]] || tags=profile

# The stores go beside the checkout, since /tmp may be in memory, where a sync costs nothing.
dir=$tools/bench
mkdir -p "$dir"
go build -trimpath -tags "$tags" -o "$dir/mqttwall" ./cmd/mqttwall
go build -o "$dir/bench" ./internal/test/cmd/bench
exec "$dir/bench" --binary "$dir/mqttwall" --dir "$dir" "$@"
