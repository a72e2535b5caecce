# Alert rules for Loomyard. Name the scrape job `loomyard`, or change that label in the first rule.
# The thresholds on waits suit services and short jobs. Raise them for a batch cluster.
groups:
  - name: loomyard
    rules:
      - alert: LoomyardHasNoLeader
        expr: absent(loomyard_leader{job="loomyard"} == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No daemon is scheduling, or none can be scraped.
      - alert: LoomyardClusterDisconnected
        expr: loomyard_link_up == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The daemon cannot reach YARN or Kubernetes, so nothing is being scheduled.
      - alert: LoomyardAuditFailed
        expr: loomyard_audit_violations > 0
        labels: {severity: critical}
        annotations:
          summary: The books break an invariant. `loomyard status` says which.
      - alert: LoomyardPolicyEjected
        expr: loomyard_policy_ejections > 0
        labels: {severity: warning}
        annotations:
          summary: A policy was ejected, and its fallback decides. See `loomyard policy faults`.
      - alert: LoomyardPolicyFaulting
        expr: increase(loomyard_policy_faults_total[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.policy }} keeps faulting, with {{ $labels.kind }}."
      - alert: LoomyardExperimentHalted
        expr: loomyard_halted_experiments > 0
        labels: {severity: warning}
        annotations:
          summary: An experiment was halted. `loomyard status` says why.
      - alert: LoomyardQueueUnderGuarantee
        expr: rate(loomyard_queue_under_guarantee_seconds_total[5m]) > 0.9
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.queue }} has work waiting, and less than its guarantee."
      - alert: LoomyardWorkCanNeverStart
        expr: loomyard_queue_misfit_apps > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Work in {{ $labels.queue }} cannot start as things are: {{ $labels.misfit }}."
      - alert: LoomyardWaitsAreLong
        expr: histogram_quantile(0.95, rate(loomyard_wait_seconds_bucket[30m])) > 900
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: One grant in twenty comes after a wait of over 15 minutes.
      - alert: LoomyardDecisionsAreSlow
        expr: histogram_quantile(0.99, rate(loomyard_decision_seconds_bucket[10m])) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: One decision in a hundred takes over 100 ms. See what the policies cost.
      - alert: LoomyardPreemptionLosesWork
        expr: >-
          rate(loomyard_preemption_lost_work_seconds_total[30m])
          > 0.1 * avg_over_time(loomyard_containers[30m])
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Preemption throws away over a tenth of the time that containers run.
