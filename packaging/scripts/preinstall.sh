#!/bin/sh
set -e

getent group mqttwall >/dev/null || groupadd --system mqttwall
getent passwd mqttwall >/dev/null ||
	useradd --system --gid mqttwall --home-dir /var/lib/mqttwall --no-create-home --shell /usr/sbin/nologin mqttwall
