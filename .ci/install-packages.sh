#!/usr/bin/env bash
# Installs the Debian packages that this machine lacks: for the tests or, given "bench", for the benchmarks.
set -euo pipefail

packages=()
services=()

have() { command -v "$1" >/dev/null; }

# need PROGRAM PACKAGE [SERVICE]
need() {
	have "$1" && return
	packages+=("$2")
	[[ -z ${3:-} ]] || services+=("$3")
}

need mosquitto mosquitto mosquitto
need haproxy haproxy haproxy
if [[ ${1:-} == bench ]]; then
	need nginx nginx nginx
	[[ -e /usr/lib/nginx/modules/ngx_stream_module.so ]] || packages+=(libnginx-mod-stream)
else
	need mosquitto_pub mosquitto-clients
	need chromium chromium
	need promtool prometheus prometheus
	need rsyslogd rsyslog rsyslog
	compgen -G '/usr/lib/*/rsyslog/lmnsd_ossl.so' >/dev/null || packages+=(rsyslog-openssl)
	need git git
	need openssl openssl
	need node nodejs
	need npm npm
	need zsh zsh
	need fish fish
	# Debian keeps PostgreSQL's server programs off the PATH.
	compgen -G '/usr/lib/postgresql/*/bin/initdb' >/dev/null || need initdb postgresql postgresql
	# The race detector needs a C compiler.
	need cc build-essential
fi

[[ ${#packages[@]} -gt 0 ]] || exit 0

if ! have apt-get; then
	echo "These programs are needed (named as Debian packages); install them: ${packages[*]}" >&2
	exit 1
fi

as_root() {
	if [[ $EUID -eq 0 ]]; then "$@"; else sudo "$@"; fi
}

echo "Installing ${packages[*]}"

# The tests start private servers, so the packages' own are kept from starting, now and at boot.
policy=/usr/sbin/policy-rc.d
if [[ ! -e $policy ]]; then
	printf '#!/bin/sh\nexit 101\n' | as_root tee "$policy" >/dev/null
	trap 'as_root rm -f "$policy"' EXIT
	as_root chmod 755 "$policy"
fi

as_root apt-get -qq -o Acquire::Retries=3 update
as_root env DEBIAN_FRONTEND=noninteractive \
	apt-get -qq -o Acquire::Retries=3 -o DPkg::Lock::Timeout=300 install -y --no-install-recommends "${packages[@]}"

if [[ ${#services[@]} -gt 0 && -d /run/systemd/system ]]; then
	as_root systemctl disable "${services[@]}"
fi
