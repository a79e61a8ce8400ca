# Each alert needs a check in which it fires, and a one-line check in which it is quiet.
rule_files: [../../../../packaging/alerts.yml]
evaluation_interval: 1m
tests:
  - name: an upstream is down only if all its addresses are
    interval: 1m
    input_series:
      - {series: 'mqttwall_upstream_up{upstream="pool",url="a"}', values: 0x10}
      - {series: 'mqttwall_upstream_up{upstream="pool",url="b"}', values: 1x10}
      - {series: 'mqttwall_upstream_up{upstream="main",url="c"}', values: 1 0x9}
    alert_rule_test:
      - {eval_time: 2m, alertname: MqttwallUpstreamDown}
      - eval_time: 4m
        alertname: MqttwallUpstreamDown
        exp_alerts:
          - exp_labels: {severity: critical, upstream: main}
            exp_annotations: {summary: No address of upstream main answers.}

  - name: links count by their share
    interval: 1m
    input_series:
      - {series: 'mqttwall_links{upstream="few",state="up"}', values: 99x10}
      - {series: 'mqttwall_links{upstream="few",state="down"}', values: 1x10}
      - {series: 'mqttwall_links{upstream="many",state="up"}', values: 75x10}
      - {series: 'mqttwall_links{upstream="many",state="down"}', values: 25x10}
      - {series: 'mqttwall_links{upstream="none",state="down"}', values: 0x10}
    alert_rule_test:
      - {eval_time: 4m, alertname: MqttwallLinksDown}
      - eval_time: 6m
        alertname: MqttwallLinksDown
        exp_alerts:
          - exp_labels: {severity: critical, upstream: many}
            exp_annotations: {summary: "25% of the links to many are down, so their devices may miss messages."}

  - name: a shared link may break for a moment
    interval: 1m
    input_series:
      - {series: 'mqttwall_shared_link_up{upstream="brief"}', values: 1 1 1 0 1x6}
      - {series: 'mqttwall_shared_link_up{upstream="main"}', values: 1 0x9}
    alert_rule_test:
      - {eval_time: 2m, alertname: MqttwallSharedLinkDown}
      - eval_time: 3m
        alertname: MqttwallSharedLinkDown
        exp_alerts:
          - exp_labels: {severity: critical, upstream: main}
            exp_annotations: {summary: "The shared link to main is down or lacks a topic, so its devices may miss messages; mqttwall status says why."}

  - name: each reason for a pause has one alert, and a shared subscription has none
    interval: 1m
    input_series:
      - {series: 'mqttwall_links{upstream="main",state="paused"}', values: 0x60 30x30}
      - {series: 'mqttwall_paused_links{upstream="main",reason="shared_filter"}', values: 0x60 20x30}
      - {series: 'mqttwall_paused_links{upstream="main",reason="shed"}', values: 0x60 7x30}
      - {series: 'mqttwall_paused_links{upstream="main",reason="credentials"}', values: 1x60 3x30}
      - {series: 'mqttwall_paused_links{upstream="main",reason="evicted"}', values: 1x91}
      - {series: 'mqttwall_paused_links{upstream="main",reason="no_upstream"}', values: 0x91}
      - {series: 'mqttwall_paused_links{upstream="old",reason="no_upstream"}', values: 0x60 2x30}
    alert_rule_test:
      - {eval_time: 70m, alertname: MqttwallLinksPaused}
      - eval_time: 80m
        alertname: MqttwallLinksPaused
        exp_alerts:
          - exp_labels: {severity: warning, upstream: main, reason: credentials}
            exp_annotations: {summary: More links to main have paused for credentials; mqttwall sessions list names them.}
      - {eval_time: 63m, alertname: MqttwallSessionsStranded}
      - eval_time: 80m
        alertname: MqttwallSessionsStranded
        exp_alerts:
          - exp_labels: {severity: critical, upstream: old, reason: no_upstream}
            exp_annotations: {summary: "The config lacks the upstream old, so 2 of the held sessions wait; mqttwall status names them."}
      - {eval_time: 63m, alertname: MqttwallLinksShed}
      - eval_time: 80m
        alertname: MqttwallLinksShed
        exp_alerts:
          - exp_labels: {severity: warning, upstream: main, reason: shed}
            exp_annotations: {summary: "7 of the links to main are shed to make room for clients, so their absent devices may miss messages."}

  - name: a QoS 0 topic that the broker hangs up on is no lost stored message
    interval: 1m
    input_series:
      - {series: 'mqttwall_dropped_messages_total{cause="qos0.broker_hangs_up"}', values: 0 0 1x5}
      - {series: 'mqttwall_dropped_messages_total{cause="retained.unasked"}', values: 0+5x7}
    alert_rule_test:
      - {eval_time: 3m, alertname: MqttwallMessagesLost}
      - {eval_time: 1m, alertname: MqttwallBrokerHangsUp}
      - eval_time: 3m
        alertname: MqttwallBrokerHangsUp
        exp_alerts:
          - exp_labels: {severity: warning, cause: qos0.broker_hangs_up}
            exp_annotations: {summary: "A broker hangs up on a QoS 0 topic, so its messages are dropped; the audit log names the client."}

  - name: one lost message fires for a while, and QoS 0 to an absent device does not
    interval: 1m
    input_series:
      - {series: 'mqttwall_dropped_messages_total{cause="queue.overflow"}', values: 0 0 1x30}
      - {series: 'mqttwall_dropped_messages_total{cause="qos0.device_away"}', values: 0+50x32}
    alert_rule_test:
      - eval_time: 3m
        alertname: MqttwallMessagesLost
        exp_alerts:
          - exp_labels: {severity: warning, cause: queue.overflow}
            exp_annotations: {summary: "Stored messages were dropped: queue.overflow."}
      - {eval_time: 25m, alertname: MqttwallMessagesLost}

  - name: ten days are few for a certificate of ninety, and four are plenty for one of six
    interval: 1m
    input_series:
      - {series: 'mqttwall_certificate_start_timestamp_seconds{listener="l",name="long"}', values: -6912000x15}
      - {series: 'mqttwall_certificate_expiry_timestamp_seconds{listener="l",name="long"}', values: 864000x15}
      - {series: 'mqttwall_certificate_start_timestamp_seconds{listener="l",name="short"}', values: -172800x15}
      - {series: 'mqttwall_certificate_expiry_timestamp_seconds{listener="l",name="short"}', values: 345600x15}
    alert_rule_test:
      - {eval_time: 9m, alertname: MqttwallCertificateExpiring}
      - eval_time: 12m
        alertname: MqttwallCertificateExpiring
        exp_alerts:
          - exp_labels: {severity: warning, listener: l, name: long}
            exp_annotations: {summary: The certificate for long on l has not been renewed.}

  - name: the connections of all listeners share the limit
    interval: 1m
    input_series:
      - {series: 'mqttwall_open_connections{instance="a",listener="x",path="held"}', values: 50x10}
      - {series: 'mqttwall_open_connections{instance="a",listener="y",path="relayed"}', values: 45x10}
      - {series: 'mqttwall_max_connections{instance="a"}', values: 100x10}
      - {series: 'mqttwall_open_connections{instance="b",listener="x",path="held"}', values: 50x10}
      - {series: 'mqttwall_max_connections{instance="b"}', values: 100x10}
    alert_rule_test:
      - {eval_time: 4m, alertname: MqttwallNearConnectionLimit}
      - eval_time: 6m
        alertname: MqttwallNearConnectionLimit
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: a uses 95% of max_connections.}

  - name: an old message toward a broker is a backlog, and one toward a device is not
    interval: 1m
    input_series:
      - {series: 'mqttwall_oldest_message_age_seconds{upstream="main",to="broker"}', values: 0+60x20}
      - {series: 'mqttwall_oldest_message_age_seconds{upstream="main",to="device"}', values: 86400x20}
      - {series: 'mqttwall_oldest_message_age_seconds{upstream="busy",to="broker"}', values: 300x20}
    alert_rule_test:
      - {eval_time: 15m, alertname: MqttwallBacklogToBroker}
      - eval_time: 17m
        alertname: MqttwallBacklogToBroker
        exp_alerts:
          - exp_labels: {severity: warning, upstream: main, to: broker}
            exp_annotations: {summary: "A message has waited 17m 0s for main."}

  - name: one dead letter fires for a while, and other events do not
    interval: 1m
    input_series:
      - {series: 'mqttwall_audit_events_total{event="dead_letter"}', values: 0 0 1x30}
      - {series: 'mqttwall_audit_events_total{event="denied"}', values: 0+5x32}
    alert_rule_test:
      - {eval_time: 1m, alertname: MqttwallDeadLetters}
      - eval_time: 3m
        alertname: MqttwallDeadLetters
        exp_alerts:
          - exp_labels: {severity: warning, event: dead_letter}
            exp_annotations: {summary: "Some messages could not go to their broker; see mqttwall dead-letters list."}
      - {eval_time: 25m, alertname: MqttwallDeadLetters}

  - name: frequent closes fire, and rare or only observed ones do not
    interval: 1m
    input_series:
      - {series: 'mqttwall_violations_total{check="subscribe.flags",from="client",action="close"}', values: 0+60x30}
      - {series: 'mqttwall_violations_total{check="rare",from="client",action="close"}', values: 0+1x30}
      - {series: 'mqttwall_violations_total{check="observed",from="client",action="log",would_be="close"}', values: 0+60x30}
    alert_rule_test:
      - {eval_time: 14m, alertname: MqttwallClosingClients}
      - eval_time: 25m
        alertname: MqttwallClosingClients
        exp_alerts:
          - exp_labels: {severity: warning, check: subscribe.flags}
            exp_annotations: {summary: "Connections keep being closed for subscribe.flags; see mqttwall report."}
