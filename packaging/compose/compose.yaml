# mqttwall in front of mosquitto. docs/guides/containers.md says how to start it.
name: mqttwall

services:
  mqttwall:
    build: ../..
    image: mqttwall:local
    pull_policy: never
    restart: unless-stopped
    depends_on: [mosquitto]
    environment:
      MQTTWALL_CONFIG: /etc/mqttwall/mqttwall.toml
    ports:
      # Take 127.0.0.1 out of the first line to let other machines in.
      - 127.0.0.1:1883:1883
      - 127.0.0.1:9883:9883
    networks: [default, broker]
    volumes:
      - ./config:/etc/mqttwall:ro
      - mqttwall:/var/lib/mqttwall
      - audit:/var/log/mqttwall
    healthcheck:
      test: [CMD, mqttwall, status]
      interval: 30s
      start_period: 5m
    stop_grace_period: 30s
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    ulimits:
      nofile: 65536

  # It lets everyone in, so it publishes no port. mqttwall checks the passwords.
  mosquitto:
    image: eclipse-mosquitto:2
    restart: unless-stopped
    networks: [broker]
    volumes:
      - ./mosquitto.conf:/mosquitto/config/mosquitto.conf:ro
      - mosquitto:/mosquitto/data
    ulimits:
      nofile: 65536

networks:
  broker:
    internal: true

volumes:
  mqttwall:
  audit:
  mosquitto:
