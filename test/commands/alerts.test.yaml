rule_files:
  - ../../conf-examples/alerts.yaml

tests:
  - name: a range fills with the living, on one node of two
    interval: 1m
    input_series:
      - series: host_local_gc_range_capacity{instance="full",network="cbr0",range="a-b"}
        values: 100x60
      - series: host_local_gc_range_leases{instance="full",network="cbr0",range="a-b",state="alive"}
        values: 50x9 90x50
      - series: host_local_gc_range_leases{instance="full",network="cbr0",range="a-b",state="unknown"}
        values: 5x60
      - series: host_local_gc_range_capacity{instance="haunted",network="cbr0",range="a-b"}
        values: 100x60
      - series: host_local_gc_range_leases{instance="haunted",network="cbr0",range="a-b",state="ghost"}
        values: 100x60
    alert_rule_test:
      - { eval_time: 20m, alertname: PodRangeFilling, exp_alerts: [] }
      - eval_time: 30m
        alertname: PodRangeFilling
        exp_alerts:
          - exp_labels: { severity: warning, instance: full, network: cbr0, range: a-b }
            exp_annotations:
              summary: a-b on full is 95% full
              description: Run `host-local-gc list` on the node. Move pods away, or give the node a larger range.

  - name: leases stay unknown on one node, and clear on the other
    interval: 1m
    input_series:
      - series: host_local_gc_leases{instance="stuck",network="cbr0",state="unknown"}
        values: 2x90
      - series: host_local_gc_leases{instance="passing",network="cbr0",state="unknown"}
        values: 2x30 0x60
    alert_rule_test:
      - { eval_time: 50m, alertname: LeasesStayUnknown, exp_alerts: [] }
      - eval_time: 70m
        alertname: LeasesStayUnknown
        exp_alerts:
          - exp_labels: { severity: warning, instance: stuck, network: cbr0, state: unknown }
            exp_annotations:
              summary: 2 leases of cbr0 on stuck cannot be judged
              description: Run `host-local-gc list` on the node. It says what could not be seen.

  - name: calls keep failing on one node, and fail once on the other
    interval: 1m
    input_series:
      - series: host_local_gc_failures_total{instance="full",network="cbr0",code="100"}
        values: 0+3x30
      - series: host_local_gc_failures_total{instance="once",network="cbr0",code="11"}
        values: 0x5 1x25
    alert_rule_test:
      - eval_time: 25m
        alertname: PodsGetNoAddress
        exp_alerts:
          - exp_labels: { severity: critical, instance: full, network: cbr0, code: "100" }
            exp_annotations:
              summary: Calls on cbr0 on full keep failing with code 100
              description: Run `host-local-gc history` and `host-local-gc doctor` on the node.
