# Every rule keeps `job`, so give the replicas of one service one job.
groups:
  - name: inorder-locks
    rules:
      # The share of requests that found the lock taken. Absent without traffic.
      - record: lock_contention_ratio
        expr: |
          sum by (job, resource) (rate(lock_contended_total[5m]))
            / (sum by (job, resource) (rate(lock_requests_total[5m])) > 0)

      # In seconds. The comparison drops the NaN of a lock that nobody took.
      - record: lock_hold_p99
        expr: histogram_quantile(0.99, sum by (job, resource, le) (rate(lock_hold_seconds_bucket[5m]))) >= 0

  - name: inorder-order
    rules:
      # A gap and an early event are left out: each either heals or becomes a gap_timeout.
      - record: kind:order_violation:increase10m
        expr: sum by (job, machine, kind) (increase(order_violation_total{kind!~"gap|early_event"}[10m]))

      # Duplicates are left out, so that a redelivery does not dilute a share.
      - record: machine:inorder_consumed:increase10m
        expr: sum by (job, machine) (increase(inorder_events_total{outcome=~"applied|ignored|rejected"}[10m]))

      # Violations per event over the day that ended half an hour ago. Until there
      # is such a history: 5% for illegal transitions, and none for other kinds.
      - record: kind:order_violation:usual_ratio
        expr: |
          sum_over_time(kind:order_violation:increase10m[1d] offset 30m)
            / on (job, machine) group_left ()
              (sum_over_time(machine:inorder_consumed:increase10m[1d] offset 30m) > 0)
          or 0 * kind:order_violation:increase10m{kind="illegal_transition"} + 0.05
          or 0 * kind:order_violation:increase10m

      # How many violations in ten minutes are beyond three times the usual share.
      - record: kind:order_violation:excess10m
        expr: |
          kind:order_violation:increase10m
            - 3 * kind:order_violation:usual_ratio * on (job, machine) group_left () machine:inorder_consumed:increase10m
