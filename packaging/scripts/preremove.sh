#!/bin/sh
set -e

# dpkg says "remove", and rpm that 0 versions remain. Anything else is an upgrade.
case $1 in
remove | 0)
	if [ -d /run/systemd/system ]; then
		systemctl disable --now mqttwall.service || true
	fi
	;;
esac
