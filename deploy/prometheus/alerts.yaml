# Alert rules for Prometheus. See docs/monitoring.md.
#
# Every process reports the same gauges for its hub, so their rules take the maximum.
#
# The rule for a counter has two halves. The first finds a series that has grown. The second finds one that was already
# above zero at its first scrape, as that of a new worker or a new name can be, and which increase() would miss.
groups:
  - name: taskhub
    rules:
      - alert: TaskhubNewDeadLetter
        expr: |
          count by (hub) (
            increase(taskhub_message_dead_letters_total[15m]) > 0
            or (
              max_over_time(taskhub_message_dead_letters_total[15m]) > 0
              unless last_over_time(taskhub_message_dead_letters_total[1d] offset 15m)
            )
          )
        labels: {severity: critical}
        annotations:
          summary: Hub {{ $labels.hub }} has set a message aside. Run 'taskhub deadletter list'.

      # This also finds the dead letter of a worker that has ended before a scrape.
      - alert: TaskhubDeadLettersWaiting
        expr: max by (hub) (taskhub_dead_letter_stored) > 0
        labels: {severity: warning}
        annotations:
          summary: Hub {{ $labels.hub }} has dead letters to retry or drop. Run 'taskhub deadletter list'.

      # Instances may stall for a moment during a deploy.
      - alert: TaskhubInstancesStalled
        expr: max by (hub) (taskhub_instance_stalled) > 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: Hub {{ $labels.hub }} has instances that cannot advance. Run 'taskhub list --stalled'.

      - alert: TaskhubQueueLate
        expr: max by (hub, queue) (taskhub_queue_oldest_seconds) > 300
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Messages wait in queue {{ $labels.queue }} of hub {{ $labels.hub }}. Run 'taskhub scale'.

      # The rules above are blind for a process that cannot read its gauges.
      - alert: TaskhubStoreUnreadable
        expr: max by (hub, instance) (taskhub_gauge_failing) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Process {{ $labels.instance }} cannot read hub {{ $labels.hub }}. Its log has the cause.

      - alert: TaskhubJobFailed
        expr: |
          count by (hub, name) (
            increase(taskhub_job_outcomes_total{outcome="Failed"}[15m]) > 0
            or (
              max_over_time(taskhub_job_outcomes_total{outcome="Failed"}[15m]) > 0
              unless last_over_time(taskhub_job_outcomes_total{outcome="Failed"}[1d] offset 15m)
            )
          )
        labels: {severity: warning}
        annotations:
          summary: Job {{ $labels.name }} of hub {{ $labels.hub }} has failed. Run 'taskhub maintenance'.

      - alert: TaskhubOrchestrationFailed
        expr: |
          count by (hub, name) (
            increase(taskhub_orchestration_outcomes_total{outcome="Failed"}[15m]) > 0
            or (
              max_over_time(taskhub_orchestration_outcomes_total{outcome="Failed"}[15m]) > 0
              unless last_over_time(taskhub_orchestration_outcomes_total{outcome="Failed"}[1d] offset 15m)
            )
          )
        labels: {severity: warning}
        annotations:
          summary: A run of {{ $labels.name }} in hub {{ $labels.hub }} has failed. Run 'taskhub list --status failed'.
