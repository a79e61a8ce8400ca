# Each alert needs a check in which it fires, and a one-line check in which it is quiet.
rule_files: [../../../../packaging/alerts.yml]
evaluation_interval: 1m
tests:
  - name: a node is down after two minutes, and other jobs are not ours
    interval: 1m
    input_series:
      - {series: 'up{job="mqttwall",instance="a"}', values: 1 0x3 1x3}
      - {series: 'up{job="mqttwall",instance="b"}', values: 1x12}
      - {series: 'up{job="other",instance="c"}', values: 0x12}
    alert_rule_test:
      - {eval_time: 2m, alertname: MqttwallDown}
      - eval_time: 3m
        alertname: MqttwallDown
        exp_alerts:
          - exp_labels: {severity: critical, instance: a, job: mqttwall}
            exp_annotations: {summary: "a does not answer scrapes."}
      - {eval_time: 5m, alertname: MqttwallDown}

  - name: a node may be unready for five minutes
    interval: 1m
    input_series:
      - {series: 'mqttwall_ready{instance="a"}', values: 1 0x6 1x3}
      - {series: 'mqttwall_ready{instance="b"}', values: 1x12}
    alert_rule_test:
      - {eval_time: 5m, alertname: MqttwallNotReady}
      - eval_time: 6m
        alertname: MqttwallNotReady
        exp_alerts:
          - exp_labels: {severity: critical, instance: a}
            exp_annotations: {summary: "a is not ready; mqttwall status says why."}
      - {eval_time: 8m, alertname: MqttwallNotReady}

  - name: a store may be down for a minute
    interval: 1m
    input_series:
      - {series: 'mqttwall_store_up{instance="a"}', values: 1 0x2 1x3}
      - {series: 'mqttwall_store_up{instance="b"}', values: 1x12}
    alert_rule_test:
      - {eval_time: 1m, alertname: MqttwallStoreDown}
      - eval_time: 2m
        alertname: MqttwallStoreDown
        exp_alerts:
          - exp_labels: {severity: critical, instance: a}
            exp_annotations: {summary: "The store of a is full, failing or damaged."}
      - {eval_time: 4m, alertname: MqttwallStoreDown}

  - name: the audit log may be down for a minute
    interval: 1m
    input_series:
      - {series: 'mqttwall_audit_log_up{instance="a"}', values: 1 0x2 1x3}
      - {series: 'mqttwall_audit_log_up{instance="b"}', values: 1x12}
    alert_rule_test:
      - {eval_time: 1m, alertname: MqttwallAuditLogDown}
      - eval_time: 2m
        alertname: MqttwallAuditLogDown
        exp_alerts:
          - exp_labels: {severity: critical, instance: a}
            exp_annotations: {summary: "a cannot write its audit log."}
      - {eval_time: 4m, alertname: MqttwallAuditLogDown}

  - name: a refused config may be mended within five minutes
    interval: 1m
    input_series:
      - {series: 'mqttwall_config_last_reload_successful{instance="a"}', values: 1 0x6 1x3}
      - {series: 'mqttwall_config_last_reload_successful{instance="b"}', values: 1x12}
    alert_rule_test:
      - {eval_time: 5m, alertname: MqttwallReloadFailed}
      - eval_time: 6m
        alertname: MqttwallReloadFailed
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: "a refused its config file, and would not start with it."}
      - {eval_time: 8m, alertname: MqttwallReloadFailed}

  - name: dropped log lines fire for a while, and an old count does not
    interval: 1m
    input_series:
      - {series: 'mqttwall_log_dropped_lines_total{instance="a"}', values: 0 0 40x30}
      - {series: 'mqttwall_log_dropped_lines_total{instance="b"}', values: 9x32}
    alert_rule_test:
      - {eval_time: 1m, alertname: MqttwallLogLinesDropped}
      - eval_time: 3m
        alertname: MqttwallLogLinesDropped
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: "a drops lines of its operational log, as their reader is slow or failing."}
      - {eval_time: 25m, alertname: MqttwallLogLinesDropped}

  - name: a disk is filling if it is nearly full or shrinks fast, and not if it shrinks slowly
    interval: 1m
    input_series:
      - {series: 'mqttwall_store_free_bytes{instance="a"}', values: 500000000x60}
      - {series: 'mqttwall_store_free_bytes{instance="b"}', values: 50000000000-100000000x60}
      - {series: 'mqttwall_store_free_bytes{instance="c"}', values: 50000000000-1000000x60}
    alert_rule_test:
      - {eval_time: 25m, alertname: MqttwallDiskFilling}
      - eval_time: 40m
        alertname: MqttwallDiskFilling
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: "The store of a has under 1 GiB left, or will be full within a day."}
          - exp_labels: {severity: warning, instance: b}
            exp_annotations: {summary: "The store of b has under 1 GiB left, or will be full within a day."}

  - name: commits are slow if one in twenty is, and not if one in a thousand is or there are none
    interval: 1m
    input_series:
      - {series: 'mqttwall_store_commit_duration_seconds_bucket{instance="a",le="0.25"}', values: 0+950x20}
      - {series: 'mqttwall_store_commit_duration_seconds_bucket{instance="a",le="1"}', values: 0+1000x20}
      - {series: 'mqttwall_store_commit_duration_seconds_bucket{instance="a",le="+Inf"}', values: 0+1000x20}
      - {series: 'mqttwall_store_commit_duration_seconds_bucket{instance="b",le="0.25"}', values: 0+999x20}
      - {series: 'mqttwall_store_commit_duration_seconds_bucket{instance="b",le="1"}', values: 0+1000x20}
      - {series: 'mqttwall_store_commit_duration_seconds_bucket{instance="b",le="+Inf"}', values: 0+1000x20}
      - {series: 'mqttwall_store_commit_duration_seconds_bucket{instance="c",le="0.25"}', values: 0+0x20}
      - {series: 'mqttwall_store_commit_duration_seconds_bucket{instance="c",le="1"}', values: 0+0x20}
      - {series: 'mqttwall_store_commit_duration_seconds_bucket{instance="c",le="+Inf"}', values: 0+0x20}
    alert_rule_test:
      - {eval_time: 9m, alertname: MqttwallSlowCommits}
      - eval_time: 15m
        alertname: MqttwallSlowCommits
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: "Commits on a are slow, and held clients' acknowledgements wait for them."}
