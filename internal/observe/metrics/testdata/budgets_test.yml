# Each alert needs a check in which it fires, and a one-line check in which it is quiet.
rule_files: [../../../../packaging/alerts.yml]
evaluation_interval: 1m
tests:
  - name: waits and closes for memory between two scrapes are one alert, and a frame timeout is none
    interval: 1m
    input_series:
      - {series: 'mqttwall_refusals_total{instance="a",rule="budget.memory",action="slow"}', values: 0 0 1x30}
      - {series: 'mqttwall_refusals_total{instance="a",rule="budget.memory",action="close"}', values: 0 0 1x30}
      - {series: 'mqttwall_memory_waiting{instance="a"}', values: 0x32}
      - {series: 'mqttwall_refusals_total{instance="b",rule="frame_timeout",action="close"}', values: 0+5x32}
    alert_rule_test:
      - {eval_time: 1m, alertname: MqttwallMemoryBudgetSpent}
      - eval_time: 3m
        alertname: MqttwallMemoryBudgetSpent
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: "Clients of a wait or are closed for lack of memory; see limits.memory_budget."}
      - {eval_time: 25m, alertname: MqttwallMemoryBudgetSpent}

  - name: a long wait for memory keeps one alert firing, and a glimpse of one does not
    interval: 1m
    input_series:
      - {series: 'mqttwall_refusals_total{instance="a",rule="budget.memory",action="slow"}', values: 0 0 1x40}
      - {series: 'mqttwall_memory_waiting{instance="a"}', values: 0 0 4x28 0x10}
      - {series: 'mqttwall_memory_waiting{instance="b"}', values: 0x24 2 0x15}
    alert_rule_test:
      - eval_time: 10m
        alertname: MqttwallMemoryBudgetSpent
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: "Clients of a wait or are closed for lack of memory; see limits.memory_budget."}
      - eval_time: 25m
        alertname: MqttwallMemoryBudgetSpent
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: "Clients of a wait or are closed for lack of memory; see limits.memory_budget."}
      - {eval_time: 32m, alertname: MqttwallMemoryBudgetSpent}

  - name: one filter beyond the budget fires, and those that a rule denies do not
    interval: 1m
    input_series:
      - {series: 'mqttwall_refusals_total{instance="a",rule="budget.filters",action="deny"}', values: 0 0 1x30}
      - {series: 'mqttwall_refusals_total{instance="b",rule="no-secrets",action="deny"}', values: 0+5x32}
    alert_rule_test:
      - {eval_time: 1m, alertname: MqttwallFilterBudgetSpent}
      - eval_time: 3m
        alertname: MqttwallFilterBudgetSpent
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: "a refuses subscriptions, as filters have used up their share of limits.memory_budget."}
      - {eval_time: 25m, alertname: MqttwallFilterBudgetSpent}

  - name: one connection that made way fires, and refused logins do not
    interval: 1m
    input_series:
      - {series: 'mqttwall_refusals_total{instance="a",rule="budget.logins",action="close"}', values: 0 0 1x30}
      - {series: 'mqttwall_refusals_total{instance="b",rule="session.login",action="close"}', values: 0+5x32}
    alert_rule_test:
      - {eval_time: 1m, alertname: MqttwallLoginBudgetSpent}
      - eval_time: 3m
        alertname: MqttwallLoginBudgetSpent
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: "a closes connections that have not logged in; see limits.max_pending_logins."}
      - {eval_time: 25m, alertname: MqttwallLoginBudgetSpent}

  - name: a lack of files fires, and a broker's lack of room does not
    interval: 1m
    input_series:
      - {series: 'mqttwall_session_events_total{instance="a",cause="budget.files"}', values: 0 0 1x30}
      - {series: 'mqttwall_session_events_total{instance="b",cause="link.shed"}', values: 0+5x32}
    alert_rule_test:
      - {eval_time: 1m, alertname: MqttwallFileBudgetSpent}
      - eval_time: 3m
        alertname: MqttwallFileBudgetSpent
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, cause: budget.files}
            exp_annotations: {summary: "a has too few open files for all its clients and links; raise the limit of the process."}
      - {eval_time: 25m, alertname: MqttwallFileBudgetSpent}

  - name: a client relayed for its identity fires, and one relayed for max_links does not
    interval: 1m
    input_series:
      - {series: 'mqttwall_session_events_total{instance="a",cause="budget.identity"}', values: 0 0 1x30}
      - {series: 'mqttwall_session_events_total{instance="b",cause="session.max_links"}', values: 0+5x32}
    alert_rule_test:
      - {eval_time: 1m, alertname: MqttwallIdentityBudgetSpent}
      - eval_time: 3m
        alertname: MqttwallIdentityBudgetSpent
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, cause: budget.identity}
            exp_annotations: {summary: "a relays clients that it should hold, as one identity has sessions.max_per_identity sessions."}
      - {eval_time: 25m, alertname: MqttwallIdentityBudgetSpent}

  - name: a dead letter dropped for the total fires, and one dropped for its session's limit does not
    interval: 1m
    input_series:
      - {series: 'mqttwall_dropped_messages_total{instance="a",cause="budget.dead_letters"}', values: 0 0 1x30}
      - {series: 'mqttwall_dropped_messages_total{instance="b",cause="dead_letters.limit"}', values: 0+5x32}
    alert_rule_test:
      - {eval_time: 1m, alertname: MqttwallDeadLetterBudgetSpent}
      - eval_time: 3m
        alertname: MqttwallDeadLetterBudgetSpent
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, cause: budget.dead_letters}
            exp_annotations: {summary: "a drops dead letters to stay within sessions.max_dead_letter_bytes."}
      - {eval_time: 25m, alertname: MqttwallDeadLetterBudgetSpent}

  - name: a budget is nearly spent if it stays so, and one without a limit never is
    interval: 1m
    input_series:
      - {series: 'mqttwall_budget_used{instance="a",budget="files"}', values: 95x15}
      - {series: 'mqttwall_budget_limit{instance="a",budget="files"}', values: 100x15}
      - {series: 'mqttwall_budget_used{instance="a",budget="filter_bytes"}', values: 90x15}
      - {series: 'mqttwall_budget_limit{instance="a",budget="filter_bytes"}', values: 100x15}
      - {series: 'mqttwall_budget_used{instance="a",budget="memory_bytes"}', values: 100x5 10 100x8}
      - {series: 'mqttwall_budget_limit{instance="a",budget="memory_bytes"}', values: 100x15}
      - {series: 'mqttwall_budget_used{instance="a",budget="dead_letter_bytes"}', values: 5000x15}
      - {series: 'mqttwall_budget_limit{instance="a",budget="dead_letter_bytes"}', values: 0x15}
    alert_rule_test:
      - {eval_time: 9m, alertname: MqttwallBudgetNearlySpent}
      - eval_time: 12m
        alertname: MqttwallBudgetNearlySpent
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, budget: files}
            exp_annotations: {summary: "a uses 95% of its budget of files."}
