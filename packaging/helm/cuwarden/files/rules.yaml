# Prometheus rules. They expect the labels job="cuwarden" and node, which the PodMonitor adds.
#
# `increase` misses what a new agent finds before it is first scraped, so a counter that is both
# new and above 0 fires too.
groups:
  - name: cuwarden
    rules:
      - alert: CuwardenFinding
        expr: |
          sum by (node, workload, verdict) (
            increase(cuwarden_modules_total{verdict=~"unknown|modified|revoked|unreadable"}[15m]) > 0
            or cuwarden_modules_total{verdict=~"unknown|modified|revoked|unreadable"} > 0
               unless last_over_time(cuwarden_modules_total[1h] offset 15m))
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.verdict }} GPU code in workload {{ $labels.workload }} on {{ $labels.node }}"
          description: Run `cuwarden alerts` in that node's agent, then `cuwarden explain` for the pod.
      - alert: CuwardenMiningTraits
        expr: |
          sum by (node, workload) (
            increase(cuwarden_mining_findings_total[15m]) > 0
            or cuwarden_mining_findings_total > 0
               unless last_over_time(cuwarden_mining_findings_total[1h] offset 15m))
        labels: {severity: critical}
        annotations:
          summary: Foreign GPU code with mining traits in workload {{ $labels.workload }} on {{ $labels.node }}
          description: Run `cuwarden alerts` in that node's agent, then `cuwarden explain` for the pod.
      - alert: CuwardenUndeclared
        expr: |
          sum by (node) (
            increase(cuwarden_undeclared_total{severity="medium"}[15m]) > 0
            or cuwarden_undeclared_total{severity="medium"} > 0
               unless last_over_time(cuwarden_undeclared_total[1h] offset 15m))
        labels: {severity: info}
        annotations:
          summary: A job without a baseline on {{ $labels.node }} loaded GPU code from outside its container image
          description: Run `cuwarden alerts` in that node's agent, then `cuwarden explain` for the pod.
      - alert: CuwardenBlind
        # A job that declares no workload is examined, and is no gap that pages. One that declares a
        # workload expects more than that.
        expr: |
          sum by (node, type) (
            increase(cuwarden_gaps_total{type!="undeclared"}[15m]) > 0
            or cuwarden_gaps_total{type!="undeclared"} > 0
               unless last_over_time(cuwarden_gaps_total[1h] offset 15m))
          or label_replace(sum by (node) (
            increase(cuwarden_undeclared_total{cause="no_baseline"}[15m]) > 0
            or cuwarden_undeclared_total{cause="no_baseline"} > 0
               unless last_over_time(cuwarden_undeclared_total[1h] offset 15m)),
            "type", "undeclared", "", "")
        labels: {severity: warning}
        annotations:
          summary: GPU code on {{ $labels.node }} was not checked ({{ $labels.type }})
          description: The agent's events give the process and the reason.
      - alert: CuwardenAgentSilent
        expr: up{job="cuwarden"} == 0 or cuwarden_ready == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The agent on {{ $labels.node }} is not checking loads
          description: Read its log.
      - alert: CuwardenAgentsMissing
        # The second half needs kube-state-metrics, and finds pods that never got an address.
        expr: |
          absent(up{job="cuwarden"})
          or kube_daemonset_status_number_unavailable{daemonset=~".*cuwarden"} > 0
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: Some GPU nodes have no working agent, or none is scraped
          description: Look at the DaemonSet and the PodMonitor.
      - alert: CuwardenBaselineFault
        expr: cuwarden_baseline_faults > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A baseline on {{ $labels.node }} was refused, has expired, or is missing
          description: The last good one stays in use until the agent restarts. Its log names the file.
      - alert: CuwardenBaselineExpiring
        expr: min by (workload) (cuwarden_baseline_expiry_timestamp_seconds) - time() < 7 * 86400
        labels: {severity: info}
        annotations:
          summary: A baseline of workload {{ $labels.workload }} expires within a week
          description: Sign a new one.
      - alert: CuwardenAgentFault
        expr: |
          increase(cuwarden_events_dropped_total[15m]) > 0
          or increase(cuwarden_faults_total{type="agent"}[15m]) > 0
          or cuwarden_faults_total{type="agent"} > 0
             unless last_over_time(cuwarden_faults_total[1h] offset 15m)
        labels: {severity: warning}
        annotations:
          summary: The agent on {{ $labels.node }} dropped events, refused a configuration, or could not store an alert or kill
          description: Read its log.
