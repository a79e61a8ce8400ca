# dist.sh sets the variables, and runs nfpm from the checkout's top folder.
name: mqttwall
version: ${VERSION}
arch: ${PACKAGE_ARCH}
section: net
maintainer: ${MAINTAINER}
homepage: https://github.com/mqttwall/mqttwall
license: Apache-2.0
description: |
  MQTT proxy and protocol firewall
  Checks every frame between devices and a broker, and keeps the sessions of
  persistent clients on disk for brokers that do not.

recommends: [ca-certificates]
deb:
  predepends: [passwd]
rpm:
  buildhost: localhost
overrides:
  rpm:
    depends: [/usr/sbin/useradd]

scripts:
  preinstall: packaging/scripts/preinstall.sh
  postinstall: packaging/scripts/postinstall.sh
  preremove: packaging/scripts/preremove.sh
  postremove: packaging/scripts/postremove.sh

contents:
  - {src: "${STAGE}/mqttwall", dst: /usr/bin/mqttwall, expand: true, file_info: {mode: 0755}}
  - {src: packaging/mqttwall.service, dst: /usr/lib/systemd/system/mqttwall.service, file_info: {mode: 0644}}

  # The config may come to hold passwords.
  - {dst: /etc/mqttwall, type: dir, file_info: {mode: 0750, group: mqttwall}}
  - src: packaging/mqttwall.toml
    dst: /etc/mqttwall/mqttwall.toml
    type: config|noreplace
    file_info: {mode: 0640, group: mqttwall}

  - {dst: /usr/share/mqttwall, type: dir}
  - {src: packaging/alerts.yml, dst: /usr/share/mqttwall/alerts.yml, file_info: {mode: 0644}}
  - {src: "${STAGE}/doc", dst: /usr/share/doc/mqttwall, type: tree, expand: true}
  # Systems that leave out documentation keep these two places.
  - {src: "${STAGE}/copyright", dst: /usr/share/doc/mqttwall/copyright, expand: true, packager: deb}
  - {src: "${STAGE}/copyright", dst: /usr/share/licenses/mqttwall/LICENSE, type: license, expand: true, packager: rpm}

  - {src: cmd/mqttwall/completions/mqttwall.bash, dst: /usr/share/bash-completion/completions/mqttwall, file_info: {mode: 0644}}
  - {src: cmd/mqttwall/completions/mqttwall.fish, dst: /usr/share/fish/vendor_completions.d/mqttwall.fish, file_info: {mode: 0644}}
  - {src: cmd/mqttwall/completions/mqttwall.zsh, dst: /usr/share/zsh/vendor-completions/_mqttwall, file_info: {mode: 0644}, packager: deb}
  - {src: cmd/mqttwall/completions/mqttwall.zsh, dst: /usr/share/zsh/site-functions/_mqttwall, file_info: {mode: 0644}, packager: rpm}
