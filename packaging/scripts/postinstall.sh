#!/bin/sh
set -e

# The data folder is no part of the package, so that no removal touches it. It is made here,
# not just by systemd, so that a backup can be restored before the first start.
[ -e /var/lib/mqttwall ] || install -d -o mqttwall -g mqttwall -m 0700 /var/lib/mqttwall

# A first install starts nothing, as the config does not name the broker yet.
if [ -d /run/systemd/system ]; then
	systemctl daemon-reload || true
	systemctl try-restart mqttwall.service || echo "mqttwall did not start again; see: journalctl -u mqttwall" >&2
fi
