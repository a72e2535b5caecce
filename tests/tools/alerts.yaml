# For `promtool test rules`. In each case all is well for 30 minutes, and then it is not.
rule_files: [../../host/server/prometheus/alerts.yaml]
evaluation_interval: 1m
tests:
  - interval: 1m
    input_series:
      - {series: 'loomyard_leader{job="loomyard"}', values: 1+0x30 0+0x60}
    alert_rule_test:
      - {eval_time: 30m, alertname: LoomyardHasNoLeader}
      - eval_time: 85m
        alertname: LoomyardHasNoLeader
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: "No daemon is scheduling, or none can be scraped."
  - interval: 1m
    input_series:
      - {series: 'loomyard_link_up', values: 1+0x30 0+0x60}
    alert_rule_test:
      - {eval_time: 30m, alertname: LoomyardClusterDisconnected}
      - eval_time: 85m
        alertname: LoomyardClusterDisconnected
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: "The daemon cannot reach YARN or Kubernetes, so nothing is being scheduled."
  - interval: 1m
    input_series:
      - {series: 'loomyard_audit_violations', values: 0+0x30 1+0x60}
    alert_rule_test:
      - {eval_time: 30m, alertname: LoomyardAuditFailed}
      - eval_time: 85m
        alertname: LoomyardAuditFailed
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: "The books break an invariant. `loomyard status` says which."
  - interval: 1m
    input_series:
      - {series: 'loomyard_policy_ejections', values: 0+0x30 1+0x60}
    alert_rule_test:
      - {eval_time: 30m, alertname: LoomyardPolicyEjected}
      - eval_time: 85m
        alertname: LoomyardPolicyEjected
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "A policy was ejected, and its fallback decides. See `loomyard policy faults`."
  - interval: 1m
    input_series:
      - {series: 'loomyard_policy_faults_total{policy="mine",kind="trap"}', values: 3+0x30 3+1x60}
    alert_rule_test:
      - {eval_time: 30m, alertname: LoomyardPolicyFaulting}
      - eval_time: 85m
        alertname: LoomyardPolicyFaulting
        exp_alerts:
          - exp_labels: {severity: warning, policy: mine, kind: trap}
            exp_annotations:
              summary: "mine keeps faulting, with trap."
  - interval: 1m
    input_series:
      - {series: 'loomyard_halted_experiments', values: 0+0x30 1+0x60}
    alert_rule_test:
      - {eval_time: 30m, alertname: LoomyardExperimentHalted}
      - eval_time: 85m
        alertname: LoomyardExperimentHalted
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "An experiment was halted. `loomyard status` says why."
  - interval: 1m
    input_series:
      - {series: 'loomyard_queue_under_guarantee_seconds_total{queue="prod"}', values: 0+10x30 300+60x60}
    alert_rule_test:
      - {eval_time: 30m, alertname: LoomyardQueueUnderGuarantee}
      - eval_time: 85m
        alertname: LoomyardQueueUnderGuarantee
        exp_alerts:
          - exp_labels: {severity: warning, queue: prod}
            exp_annotations:
              summary: "prod has work waiting, and less than its guarantee."
  - interval: 1m
    input_series:
      - {series: 'loomyard_queue_pending_containers{queue="ml",cause="no-node"}', values: 9+0x90}
      - {series: 'loomyard_queue_pending_containers{queue="ml",cause="gang-never-fits"}', values: 8+0x90}
      - {series: 'loomyard_queue_misfit_apps{queue="lab",misfit="too-large"}', values: _x30 1+0x60}
    alert_rule_test:
      - {eval_time: 30m, alertname: LoomyardWorkCanNeverStart}
      - eval_time: 85m
        alertname: LoomyardWorkCanNeverStart
        exp_alerts:
          - exp_labels: {severity: warning, queue: lab, misfit: too-large}
            exp_annotations:
              summary: "Work in lab cannot start as things are: too-large."
  - interval: 1m
    input_series:
      - {series: 'loomyard_wait_seconds_bucket{le="900.0"}', values: 0+10x30 300+5x60}
      - {series: 'loomyard_wait_seconds_bucket{le="1800.0"}', values: 0+10x90}
      - {series: 'loomyard_wait_seconds_bucket{le="+Inf"}', values: 0+10x90}
    alert_rule_test:
      - {eval_time: 30m, alertname: LoomyardWaitsAreLong}
      - eval_time: 85m
        alertname: LoomyardWaitsAreLong
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "One grant in twenty comes after a wait of over 15 minutes."
  - interval: 1m
    input_series:
      - {series: 'loomyard_decision_seconds_bucket{le="0.065536"}', values: 0+10x30 300+5x60}
      - {series: 'loomyard_decision_seconds_bucket{le="0.262144"}', values: 0+10x90}
      - {series: 'loomyard_decision_seconds_bucket{le="+Inf"}', values: 0+10x90}
    alert_rule_test:
      - {eval_time: 30m, alertname: LoomyardDecisionsAreSlow}
      - eval_time: 85m
        alertname: LoomyardDecisionsAreSlow
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "One decision in a hundred takes over 100 ms. See what the policies cost."
  - interval: 1m
    input_series:
      - {series: 'loomyard_containers', values: 100+0x90}
      - {series: 'loomyard_preemption_lost_work_seconds_total', values: 0+60x30 1800+1200x60}
    alert_rule_test:
      - {eval_time: 30m, alertname: LoomyardPreemptionLosesWork}
      - eval_time: 85m
        alertname: LoomyardPreemptionLosesWork
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "Preemption throws away over a tenth of the time that containers run."
