# Prometheus alerting rules for `host-local-gc metrics`.
groups:
  - name: host-local-gc
    rules:
      # Dead leases and ghosts are left out: the ADD that needs their addresses takes them back.
      - alert: PodRangeFilling
        expr: |
          sum without (state) (host_local_gc_range_leases{state!~"dead|ghost"})
            / host_local_gc_range_capacity > 0.9
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.range }} on {{ $labels.instance }} is {{ $value | humanizePercentage }} full"
          description: Run `host-local-gc list` on the node. Move pods away, or give the node a larger range.

      - alert: LeasesStayUnknown
        expr: host_local_gc_leases{state="unknown"} > 0
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: "{{ $value }} leases of {{ $labels.network }} on {{ $labels.instance }} cannot be judged"
          description: Run `host-local-gc list` on the node. It says what could not be seen.

      - alert: PodsGetNoAddress
        expr: increase(host_local_gc_failures_total{code=~"5|11|100"}[10m]) > 0
        for: 15m
        labels:
          severity: critical
        annotations:
          summary: "Calls on {{ $labels.network }} on {{ $labels.instance }} keep failing with code {{ $labels.code }}"
          description: Run `host-local-gc history` and `host-local-gc doctor` on the node.
