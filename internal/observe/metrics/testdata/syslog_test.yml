rule_files: [../../../../packaging/alerts.yml]
evaluation_interval: 1m
tests:
  - name: a syslog server may be down for two minutes
    interval: 1m
    input_series:
      - {series: 'mqttwall_audit_syslog_up{instance="a"}', values: 1 0x3 1x3}
      - {series: 'mqttwall_audit_syslog_up{instance="b"}', values: 1x12}
    alert_rule_test:
      - {eval_time: 2m, alertname: MqttwallSyslogDown}
      - eval_time: 3m
        alertname: MqttwallSyslogDown
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: "The syslog server takes no audit records from a, which keeps them while it has room."}
      - {eval_time: 5m, alertname: MqttwallSyslogDown}

  - name: one lost record alerts for a quarter of an hour
    interval: 1m
    input_series:
      - {series: 'mqttwall_audit_syslog_lost_records_total{instance="a"}', values: 0x2 1x20}
      - {series: 'mqttwall_audit_syslog_lost_records_total{instance="b"}', values: 7x23}
    alert_rule_test:
      - {eval_time: 2m, alertname: MqttwallSyslogRecordsLost}
      - eval_time: 3m
        alertname: MqttwallSyslogRecordsLost
        exp_alerts:
          - exp_labels: {severity: critical, instance: a}
            exp_annotations: {summary: "a had no room for audit records that its syslog server has not got."}
      - {eval_time: 19m, alertname: MqttwallSyslogRecordsLost}
