# Unit tests of the alert rules: promtool test rules alerts_test.yaml
rule_files: [alerts.yaml]
evaluation_interval: 1m
tests:
  # The first dead letter of a worker fires the alert, which ends by itself.
  - interval: 1m
    input_series:
      - series: 'taskhub_message_dead_letters_total{hub="h", instance="a"}'
        values: '0+0x20 1+0x30'
    alert_rule_test:
      - {alertname: TaskhubNewDeadLetter, eval_time: 20m, exp_alerts: []}
      - alertname: TaskhubNewDeadLetter
        eval_time: 21m
        exp_alerts:
          - exp_labels: {hub: h, severity: critical}
            exp_annotations:
              summary: Hub h has set a message aside. Run 'taskhub deadletter list'.
      - {alertname: TaskhubNewDeadLetter, eval_time: 40m, exp_alerts: []}

  # So does that of a worker which is scraped only once.
  - interval: 1m
    input_series:
      - series: 'taskhub_message_dead_letters_total{hub="h", instance="a"}'
        values: '_x20 1 stale'
    alert_rule_test:
      - {alertname: TaskhubNewDeadLetter, eval_time: 19m, exp_alerts: []}
      - alertname: TaskhubNewDeadLetter
        eval_time: 30m
        exp_alerts:
          - exp_labels: {hub: h, severity: critical}
            exp_annotations:
              summary: Hub h has set a message aside. Run 'taskhub deadletter list'.
      - {alertname: TaskhubNewDeadLetter, eval_time: 40m, exp_alerts: []}

  # An old dead letter is not new after a gap in the scrapes, or after a restart.
  - interval: 1m
    input_series:
      - series: 'taskhub_message_dead_letters_total{hub="h", instance="a"}'
        values: '1+0x20 _x40 1+0x5 0+0x5'
    alert_rule_test:
      - {alertname: TaskhubNewDeadLetter, eval_time: 63m, exp_alerts: []}
      - {alertname: TaskhubNewDeadLetter, eval_time: 70m, exp_alerts: []}

  # Two processes report one dead letter, which is then dropped.
  - interval: 1m
    input_series:
      - series: 'taskhub_dead_letter_stored{hub="h", instance="a"}'
        values: '0 1 1 0'
      - series: 'taskhub_dead_letter_stored{hub="h", instance="b"}'
        values: '0 1 1 0'
    alert_rule_test:
      - {alertname: TaskhubDeadLettersWaiting, eval_time: 0m, exp_alerts: []}
      - alertname: TaskhubDeadLettersWaiting
        eval_time: 1m
        exp_alerts:
          - exp_labels: {hub: h, severity: warning}
            exp_annotations:
              summary: Hub h has dead letters to retry or drop. Run 'taskhub deadletter list'.
      - {alertname: TaskhubDeadLettersWaiting, eval_time: 3m, exp_alerts: []}

  # A short stall fires nothing. A long one does, although its worker is replaced.
  - interval: 1m
    input_series:
      - series: 'taskhub_instance_stalled{hub="h", instance="a"}'
        values: '2+0x5 0 2+0x5 stale'
      - series: 'taskhub_instance_stalled{hub="h", instance="b"}'
        values: '_x12 2+0x10'
    alert_rule_test:
      - {alertname: TaskhubInstancesStalled, eval_time: 12m, exp_alerts: []}
      - alertname: TaskhubInstancesStalled
        eval_time: 18m
        exp_alerts:
          - exp_labels: {hub: h, severity: critical}
            exp_annotations:
              summary: Hub h has instances that cannot advance. Run 'taskhub list --stalled'.

  # Only the queue that has been late for a while fires.
  - interval: 1m
    input_series:
      - series: 'taskhub_queue_oldest_seconds{hub="h", queue="workitems"}'
        values: '0+60x15'
      - series: 'taskhub_queue_oldest_seconds{hub="h", queue="control-00"}'
        values: '20+0x15'
    alert_rule_test:
      - {alertname: TaskhubQueueLate, eval_time: 10m, exp_alerts: []}
      - alertname: TaskhubQueueLate
        eval_time: 11m
        exp_alerts:
          - exp_labels: {hub: h, queue: workitems, severity: critical}
            exp_annotations:
              summary: Messages wait in queue workitems of hub h. Run 'taskhub scale'.

  # One failed read fires nothing, and a run of them does.
  - interval: 1m
    input_series:
      - series: 'taskhub_gauge_failing{hub="h", instance="a", source="queues"}'
        values: '1 0 1 1 1'
    alert_rule_test:
      - {alertname: TaskhubStoreUnreadable, eval_time: 3m, exp_alerts: []}
      - alertname: TaskhubStoreUnreadable
        eval_time: 4m
        exp_alerts:
          - exp_labels: {hub: h, instance: a, severity: critical}
            exp_annotations:
              summary: Process a cannot read hub h. Its log has the cause.

  # A job fails on an old worker, and another before the first scrape of a new one.
  - interval: 1m
    input_series:
      - series: 'taskhub_job_outcomes_total{hub="h", name="repair", outcome="Failed"}'
        values: '0+0x20 1+0x20'
      - series: 'taskhub_job_outcomes_total{hub="h", name="orphans", outcome="Failed"}'
        values: '_x21 1+0x20'
      - series: 'taskhub_job_outcomes_total{hub="h", name="compact", outcome="Completed"}'
        values: '0+1x40'
    alert_rule_test:
      - {alertname: TaskhubJobFailed, eval_time: 20m, exp_alerts: []}
      - alertname: TaskhubJobFailed
        eval_time: 22m
        exp_alerts:
          - exp_labels: {hub: h, name: orphans, severity: warning}
            exp_annotations:
              summary: Job orphans of hub h has failed. Run 'taskhub maintenance'.
          - exp_labels: {hub: h, name: repair, severity: warning}
            exp_annotations:
              summary: Job repair of hub h has failed. Run 'taskhub maintenance'.
      - {alertname: TaskhubJobFailed, eval_time: 40m, exp_alerts: []}

  # An orchestration with a known name fails, and so does the first with a new name.
  - interval: 1m
    input_series:
      - series: 'taskhub_orchestration_outcomes_total{hub="h", name="Known", outcome="Failed"}'
        values: '0+0x20 1+0x20'
      - series: 'taskhub_orchestration_outcomes_total{hub="h", name="New", outcome="Failed"}'
        values: '_x21 1+0x20'
      - series: 'taskhub_orchestration_outcomes_total{hub="h", name="Fine", outcome="Completed"}'
        values: '0+1x40'
    alert_rule_test:
      - {alertname: TaskhubOrchestrationFailed, eval_time: 20m, exp_alerts: []}
      - alertname: TaskhubOrchestrationFailed
        eval_time: 22m
        exp_alerts:
          - exp_labels: {hub: h, name: Known, severity: warning}
            exp_annotations:
              summary: A run of Known in hub h has failed. Run 'taskhub list --status failed'.
          - exp_labels: {hub: h, name: New, severity: warning}
            exp_annotations:
              summary: A run of New in hub h has failed. Run 'taskhub list --status failed'.
      - {alertname: TaskhubOrchestrationFailed, eval_time: 40m, exp_alerts: []}
