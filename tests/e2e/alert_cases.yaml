# For `promtool test rules`. Each case lists all the alerts that fire at a time.
rule_files: [../../packaging/helm/cuwarden/files/rules.yaml]
tests:
  - name: a healthy agent with known and generated code is quiet
    interval: 1m
    input_series:
      - {series: 'up{job="cuwarden"}', values: 1x60}
      - {series: 'cuwarden_modules_total{verdict="known"}', values: 0+9x60}
      - {series: 'cuwarden_modules_total{verdict="generated"}', values: 0+9x60}
      - {series: 'cuwarden_modules_total{verdict="unknown"}', values: 0x60}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 30m, exp_samples: []}
  - name: one finding fires, also before the first scrape, and then passes
    interval: 1m
    input_series:
      - {series: 'up{job="cuwarden"}', values: 1x90}
      - {series: 'cuwarden_modules_total{node="old",verdict="modified"}', values: 0x30 1x60}
      - {series: 'cuwarden_mining_findings_total{node="new"}', values: _x30 1x60}
      - {series: 'cuwarden_gaps_total{node="old",type="lost"}', values: 0x30 7x60}
    promql_expr_test:
      - expr: &firing count by (alertname, node) (ALERTS{alertstate="firing"})
        eval_time: 33m
        exp_samples:
          - {labels: '{alertname="CuwardenFinding",node="old"}', value: 1}
          - {labels: '{alertname="CuwardenMiningTraits",node="new"}', value: 1}
          - {labels: '{alertname="CuwardenBlind",node="old"}', value: 1}
      - {expr: *firing, eval_time: 50m, exp_samples: []}
  - name: undeclared jobs page only for mining traits, or for a baseline that is missing
    interval: 1m
    input_series:
      - {series: 'up{job="cuwarden"}', values: 1x60}
      - {series: 'cuwarden_gaps_total{node="stock",type="undeclared"}', values: 0+9x60}
      - {series: 'cuwarden_undeclared_total{node="stock",cause="no_workload",severity="low"}', values: 0+9x60}
      - {series: 'cuwarden_undeclared_total{node="pip",cause="no_workload",severity="medium"}', values: 0+1x60}
      - {series: 'cuwarden_undeclared_total{node="typo",cause="no_baseline",severity="low"}', values: 0+1x60}
      - {series: 'cuwarden_mining_findings_total{node="miner",workload="(undeclared)"}', values: 0x30 1x30}
    promql_expr_test:
      - expr: count by (alertname, node, severity) (ALERTS{alertstate="firing"})
        eval_time: 33m
        exp_samples:
          - {labels: '{alertname="CuwardenUndeclared",node="pip",severity="info"}', value: 1}
          - {labels: '{alertname="CuwardenBlind",node="typo",severity="warning"}', value: 1}
          - {labels: '{alertname="CuwardenMiningTraits",node="miner",severity="critical"}', value: 1}
  - name: agents that are down, stuck or at fault
    interval: 1m
    input_series:
      - {series: 'up{job="cuwarden",node="down"}', values: 0x10}
      - {series: 'cuwarden_ready{node="stuck"}', values: 0x10}
      - {series: 'cuwarden_baseline_faults{node="a"}', values: 1x10}
      - {series: 'cuwarden_faults_total{node="a",type="agent"}', values: 1x10}
      - {series: 'cuwarden_baseline_expiry_timestamp_seconds{workload="w"}', values: 86400x10}
    promql_expr_test:
      - expr: *firing
        eval_time: 7m
        exp_samples:
          - {labels: '{alertname="CuwardenAgentSilent",node="down"}', value: 1}
          - {labels: '{alertname="CuwardenAgentSilent",node="stuck"}', value: 1}
          - {labels: '{alertname="CuwardenBaselineFault",node="a"}', value: 1}
          - {labels: '{alertname="CuwardenAgentFault",node="a"}', value: 1}
          - {labels: '{alertname="CuwardenBaselineExpiring"}', value: 1}
  - name: no agent at all is not green
    interval: 1m
    promql_expr_test:
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="CuwardenAgentsMissing"}', value: 1}
