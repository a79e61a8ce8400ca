rule_files: [../../../../packaging/alerts.yml]
evaluation_interval: 1m
tests:
  - name: a hook that is down fires, and neither wrong passwords nor one in observe do
    interval: 1m
    input_series:
      - {series: 'mqttwall_refusals_total{instance="a",rule="auth.unavailable",action="deny"}', values: 0 0 1x30}
      - {series: 'mqttwall_refusals_total{instance="b",rule="auth.refused",action="deny"}', values: 0+5x32}
      - {series: 'mqttwall_refusals_total{instance="c",rule="auth.unavailable",action="log",would_be="deny"}', values: 0+5x32}
    alert_rule_test:
      - {eval_time: 1m, alertname: MqttwallLoginsUnavailable}
      - eval_time: 3m
        alertname: MqttwallLoginsUnavailable
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: "a turns clients away because a login method cannot be asked."}
      - {eval_time: 15m, alertname: MqttwallLoginsUnavailable}

  - name: the upstream's login fires, and a device's own does not
    interval: 1m
    input_series:
      - {series: 'mqttwall_refusals_total{instance="a",rule="upstream.login",action="deny"}', values: 0 0 1x30}
      - {series: 'mqttwall_refusals_total{instance="b",rule="broker.login",action="deny"}', values: 0+5x32}
    alert_rule_test:
      - {eval_time: 1m, alertname: MqttwallUpstreamLoginRefused}
      - eval_time: 3m
        alertname: MqttwallUpstreamLoginRefused
        exp_alerts:
          - exp_labels: {severity: critical, instance: a}
            exp_annotations: {summary: "The broker refuses the username and password of an upstream of a."}
      - {eval_time: 15m, alertname: MqttwallUpstreamLoginRefused}
