# Prometheus alert rules for mqttwall. They expect the scrape job to be named "mqttwall".
groups:
  - name: mqttwall
    rules:
      - alert: MqttwallDown
        expr: up{job="mqttwall"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer scrapes."

      - alert: MqttwallNotReady
        expr: mqttwall_ready == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} is not ready; mqttwall status says why."

      - alert: MqttwallStoreDown
        expr: mqttwall_store_up == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The store of {{ $labels.instance }} is full, failing or damaged."

      - alert: MqttwallDiskFilling
        expr: mqttwall_store_free_bytes < 2^30 or predict_linear(mqttwall_store_free_bytes[6h], 24 * 3600) < 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "The store of {{ $labels.instance }} has under 1 GiB left, or will be full within a day."

      - alert: MqttwallSlowCommits
        expr: histogram_quantile(0.99, rate(mqttwall_store_commit_duration_seconds_bucket[5m])) > 0.25
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Commits on {{ $labels.instance }} are slow, and held clients' acknowledgements wait for them."

      - alert: MqttwallAuditLogDown
        expr: mqttwall_audit_log_up == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot write its audit log."

      - alert: MqttwallSyslogDown
        expr: mqttwall_audit_syslog_up == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "The syslog server takes no audit records from {{ $labels.instance }}, which keeps them while it has room."

      - alert: MqttwallSyslogRecordsLost
        expr: increase(mqttwall_audit_syslog_lost_records_total[15m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} had no room for audit records that its syslog server has not got."

      - alert: MqttwallLogLinesDropped
        expr: increase(mqttwall_log_dropped_lines_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} drops lines of its operational log, as their reader is slow or failing."

      - alert: MqttwallReloadFailed
        expr: mqttwall_config_last_reload_successful == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} refused its config file, and would not start with it."

      - alert: MqttwallUpstreamDown
        expr: max without (url) (mqttwall_upstream_up) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "No address of upstream {{ $labels.upstream }} answers."

      - alert: MqttwallUpstreamLoginRefused
        expr: sum without (rule, action, would_be) (increase(mqttwall_refusals_total{rule="upstream.login"}[5m])) > 0
        labels: {severity: critical}
        annotations:
          summary: "The broker refuses the username and password of an upstream of {{ $labels.instance }}."

      - alert: MqttwallLoginsUnavailable
        expr: sum without (rule, action, would_be) (increase(mqttwall_refusals_total{rule="auth.unavailable", action="deny"}[5m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} turns clients away because a login method cannot be asked."

      - alert: MqttwallLinksDown
        expr: sum without (state) (mqttwall_links{state=~"down|restoring"}) / sum without (state) (mqttwall_links) > 0.05
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the links to {{ $labels.upstream }} are down, so their devices may miss messages."

      - alert: MqttwallSharedLinkDown
        expr: mqttwall_shared_link_up == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The shared link to {{ $labels.upstream }} is down or lacks a topic, so its devices may miss messages; mqttwall status says why."

      - alert: MqttwallLinksPaused
        # A blocked device's link stays paused, so this looks for new ones. A pause for a shared
        # subscription is normal, and the other two reasons have alerts of their own.
        expr: mqttwall_paused_links{reason!~"shared_filter|no_upstream|shed"} > mqttwall_paused_links offset 1h
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "More links to {{ $labels.upstream }} have paused for {{ $labels.reason }}; mqttwall sessions list names them."

      - alert: MqttwallSessionsStranded
        expr: mqttwall_paused_links{reason="no_upstream"} > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The config lacks the upstream {{ $labels.upstream }}, so {{ $value }} of the held sessions wait; mqttwall status names them."

      - alert: MqttwallLinksShed
        expr: mqttwall_paused_links{reason="shed"} > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} of the links to {{ $labels.upstream }} are shed to make room for clients, so their absent devices may miss messages."

      - alert: MqttwallBacklogToBroker
        expr: mqttwall_oldest_message_age_seconds{to="broker"} > 600
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A message has waited {{ $value | humanizeDuration }} for {{ $labels.upstream }}."

      - alert: MqttwallMessagesLost
        expr: increase(mqttwall_dropped_messages_total{cause=~"queue.overflow|message.unreadable|dead_letters.limit"}[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "Stored messages were dropped: {{ $labels.cause }}."

      - alert: MqttwallBrokerHangsUp
        expr: increase(mqttwall_dropped_messages_total{cause="qos0.broker_hangs_up"}[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "A broker hangs up on a QoS 0 topic, so its messages are dropped; the audit log names the client."

      - alert: MqttwallDeadLetters
        expr: increase(mqttwall_audit_events_total{event="dead_letter"}[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "Some messages could not go to their broker; see mqttwall dead-letters list."

      - alert: MqttwallClosingClients
        expr: sum without (from, action, would_be) (rate(mqttwall_violations_total{action="close"}[10m])) > 0.1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Connections keep being closed for {{ $labels.check }}; see mqttwall report."

      - alert: MqttwallNearConnectionLimit
        expr: sum without (listener, path) (mqttwall_open_connections) / (mqttwall_max_connections > 0) > 0.9
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} uses {{ $value | humanizePercentage }} of max_connections."

      - alert: MqttwallCertificateExpiring
        # Under 14 days and under a fifth of its life, so that a short-lived one is not always due.
        expr: >-
          mqttwall_certificate_expiry_timestamp_seconds - time() < clamp_max(
            (mqttwall_certificate_expiry_timestamp_seconds - mqttwall_certificate_start_timestamp_seconds) / 5, 14 * 86400)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The certificate for {{ $labels.name }} on {{ $labels.listener }} has not been renewed."

  # A budget can be spent and free again between two scrapes, so these watch counters.
  - name: mqttwall-budgets
    rules:
      - alert: MqttwallMemoryBudgetSpent
        # A wait is counted when it begins, so the gauge keeps a long one firing.
        expr: >-
          sum without (rule, action, would_be) (increase(mqttwall_refusals_total{rule="budget.memory"}[15m])) > 0
          or min_over_time(mqttwall_memory_waiting[5m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "Clients of {{ $labels.instance }} wait or are closed for lack of memory; see limits.memory_budget."

      - alert: MqttwallFilterBudgetSpent
        expr: sum without (rule, action, would_be) (increase(mqttwall_refusals_total{rule="budget.filters"}[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} refuses subscriptions, as filters have used up their share of limits.memory_budget."

      - alert: MqttwallLoginBudgetSpent
        expr: sum without (rule, action, would_be) (increase(mqttwall_refusals_total{rule="budget.logins"}[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} closes connections that have not logged in; see limits.max_pending_logins."

      - alert: MqttwallFileBudgetSpent
        expr: increase(mqttwall_session_events_total{cause="budget.files"}[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has too few open files for all its clients and links; raise the limit of the process."

      - alert: MqttwallIdentityBudgetSpent
        expr: increase(mqttwall_session_events_total{cause="budget.identity"}[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} relays clients that it should hold, as one identity has sessions.max_per_identity sessions."

      - alert: MqttwallDeadLetterBudgetSpent
        expr: increase(mqttwall_dropped_messages_total{cause="budget.dead_letters"}[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} drops dead letters to stay within sessions.max_dead_letter_bytes."

      - alert: MqttwallBudgetNearlySpent
        expr: mqttwall_budget_used / (mqttwall_budget_limit > 0) > 0.9
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} uses {{ $value | humanizePercentage }} of its budget of {{ $labels.budget }}."
