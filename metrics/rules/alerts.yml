# These need recording.yml. docs/operations.md has a section for each alert.
# All replicas report the same store gauges, so those take max, never sum.
groups:
  - name: inorder-alerts
    rules:
      # The margins keep chance from paging at low traffic. While the row lock's
      # own alert fires, that is the page to answer first.
      - alert: InorderViolationsRising
        expr: |
          (
            kind:order_violation:excess10m{kind="illegal_transition"} > 10
            or kind:order_violation:excess10m{kind!="illegal_transition"} > 2.5
          )
          unless on (job) ALERTS{alertname="LockHoldTailLong", alertstate="firing", resource="inorder_entity"}
        for: 2m
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.machine }}: locks are healthy, yet {{ $labels.kind }} violations are rising"
          action: Find the keys with `inorder export violations`, then run `inorder explain KEY`.

      # Old means five minutes past the machine's own gap_timeout.
      - alert: InorderGapOld
        expr: max by (job, machine) (inorder_waiting_entities{reason="gap_timeout"}) > 0
        for: 5m
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.machine }}: entities waiting for an overdue event: {{ $value }}"
          action: Find the keys with `inorder status`. Have the event sent again, or run `inorder skip KEY`.

      - alert: InorderDeferredOld
        expr: max by (job, machine) (inorder_waiting_entities{reason="deferred_timeout"}) > 0
        for: 5m
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.machine }}: entities whose deferred event has timed out: {{ $value }}"
          action: Find the keys with `inorder status`. `inorder explain KEY` names the state that the event awaits.

      # A delayed deadline waits for a gap, a hold or a failure, and each has its own alert.
      - alert: InorderDeadlinesOverdue
        expr: max by (job, machine) (inorder_oldest_due_deadline_seconds{reason="lagging"}) > 300
        for: 5m
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.machine }}: deadlines have been due for over ten minutes, and are not raised"
          action: Run `inorder status` for the group's lag. Deadlines wait until it has caught up on every partition.

      # Some entity is always between two retries, so those count only when old.
      - alert: InorderEntitiesHeld
        expr: |
          max by (job, machine, reason) (
            inorder_waiting_entities{reason=~"hold|unknown_event|illegal_transition|below_first"} > 0
            or inorder_waiting_entities{reason="retry"} > 0 and ignoring (reason) inorder_oldest_retry_seconds > 600
          )
        for: 5m
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.machine }}: entities stopped by {{ $labels.reason }}: {{ $value }}"
          action: Find the keys with `inorder status`. `inorder explain KEY` names the event, handler or hook at fault.

      # These belong to no entity, so no other alert need notice them.
      - alert: InorderRecordsMalformed
        expr: |
          (sum by (job, machine) (increase(inorder_events_total{outcome="malformed"}[10m])) > 3.5)
            > 0.01 * machine:inorder_consumed:increase10m
        for: 2m
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.machine }}: records cannot be read, and are being set aside"
          action: Run `inorder export rejected` to see the causes.

      # A replica often finds one as it starts, so the first sample counts too.
      - alert: InorderLogTruncated
        expr: |
          sum by (job, machine) (
            increase(inorder_truncations_total[1h]) > 0
            or inorder_truncations_total > 0 unless last_over_time(inorder_truncations_total[1h] offset 1h)
          ) > 0
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.machine }}: Kafka lost records that had been read"
          action: Run `inorder status` for the partition and offsets. Have the producer send the lost records again.

      - alert: InorderOutboxOld
        expr: max by (job) (inorder_oldest_outbox_seconds) > 300
        for: 2m
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.job }}: outgoing events have waited for over five minutes"
          action: Check that a relay runs, and read its log.

      - alert: InorderStalled
        expr: time() - inorder_alive_timestamp_seconds > 120
        for: 1m
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.machine }}: {{ $labels.instance }} has work to do and makes no progress"
          action: Read its health check and its log, which tell the store from the brokers and the handlers.

      - alert: InorderRebuildStuck
        expr: max by (job, machine) (inorder_rebuilding{stage!="replaying"}) > 0
        for: 10m
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.machine }}: a rebuild has kept it from new events for ten minutes"
          action: Read inorder status, which gives the stage and any error of the OnRebuild hook.

      # A lease may be long by design, so it must also be far above its median.
      - alert: LockHoldTailLong
        expr: |
          lock_hold_p99{resource="inorder_entity"} > 1
          or (lock_hold_p99 > 1)
            > 10 * histogram_quantile(0.5, sum by (job, resource, le) (rate(lock_hold_seconds_bucket[5m])))
        for: 10m
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.resource }}: the slowest 1% of locks are held for over {{ $value | humanizeDuration }}"
          action: Move slow work out from under the lock.

      - alert: InorderStoreUnreadable
        expr: max by (job, machine) (inorder_store_up) == 0
        for: 10m
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.machine }}: no replica can read the store's gauges"
          action: Run `inorder status` to see the error. Until it is fixed, gaps and held entities raise no alert.
