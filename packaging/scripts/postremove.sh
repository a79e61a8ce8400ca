#!/bin/sh
set -e

if [ -d /run/systemd/system ]; then
	systemctl daemon-reload || true
fi

# Even a purge keeps the data, which may hold acknowledged messages, and the user who owns it.
case $1 in
remove | purge | 0)
	if [ -d /var/lib/mqttwall ]; then
		echo "mqttwall's sessions and keys stay in /var/lib/mqttwall."
	fi
	;;
esac
