# Run by `go test`, or by `promtool test rules rules_test.yml`.
rule_files: [recording.yml, alerts.yml]
evaluation_interval: 1m

tests:
  - name: lock rules add up replicas, and are absent without traffic
    interval: 1m
    input_series:
      - {series: 'lock_requests_total{job="j",instance="a",resource="r"}', values: 0+300x10}
      - {series: 'lock_requests_total{job="j",instance="b",resource="r"}', values: 0+900x10}
      - {series: 'lock_contended_total{job="j",instance="a",resource="r"}', values: 0+300x10}
      - {series: 'lock_contended_total{job="j",instance="b",resource="r"}', values: 0+0x10}
      - {series: 'lock_hold_seconds_bucket{job="j",resource="r",le="1"}', values: 0+60x10}
      - {series: 'lock_hold_seconds_bucket{job="j",resource="r",le="+Inf"}', values: 0+60x10}
      - {series: 'lock_requests_total{job="j",resource="idle"}', values: 5+0x10}
      - {series: 'lock_contended_total{job="j",resource="idle"}', values: 5+0x10}
      - {series: 'lock_hold_seconds_bucket{job="j",resource="idle",le="1"}', values: 5+0x10}
      - {series: 'lock_hold_seconds_bucket{job="j",resource="idle",le="+Inf"}', values: 5+0x10}
    promql_expr_test:
      - expr: lock_contention_ratio
        eval_time: 10m
        exp_samples: [{labels: 'lock_contention_ratio{job="j",resource="r"}', value: 0.25}]
      - expr: lock_hold_p99
        eval_time: 10m
        exp_samples: [{labels: 'lock_hold_p99{job="j",resource="r"}', value: 0.99}]

  - name: duplicates, healed gaps, strays and a steady 4% of illegal events never alert
    interval: 1m
    input_series:
      - {series: 'inorder_events_total{job="j",machine="m",outcome="applied"}', values: 0+960x120 115296+96x120 136416+9600x60}
      - {series: 'inorder_events_total{job="j",machine="m",outcome="rejected"}', values: 0+40x120 4804+4x120 5684+400x60}
      - {series: 'order_violation_total{job="j",machine="m",kind="illegal_transition"}', values: 0+40x120 4804+4x120 5684+400x60}
      - {series: 'inorder_events_total{job="j",machine="m",outcome="duplicate"}', values: 0+0x60 0+90000x240}
      - {series: 'order_violation_total{job="j",machine="m",kind="gap"}', values: 0+0x60 0+500x240}
      - {series: 'order_violation_total{job="j",machine="m",kind="stale"}', values: 0+0x100 1+0x200}
      - {series: 'inorder_waiting_entities{job="j",machine="m",reason="gap"}', values: 80+0x300}
      - {series: 'inorder_waiting_entities{job="j",machine="m",reason="gap_timeout"}', values: 0+0x100 1+0x3 0+0x196}
      - {series: 'inorder_waiting_entities{job="j",machine="m",reason="retry"}', values: 7+0x300}
      - {series: 'inorder_oldest_retry_seconds{job="j",machine="m"}', values: 20+0x300}
      - {series: 'inorder_oldest_gap_seconds{job="j",machine="m"}', values: 900+0x300}
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS{alertstate="firing"}[5h])', eval_time: 5h, exp_samples: []}

  - name: early events, delayed deadlines and a short lag never alert
    interval: 1m
    input_series:
      - {series: 'inorder_events_total{job="j",machine="m",outcome="applied"}', values: 0+100x60}
      - {series: 'order_violation_total{job="j",machine="m",kind="early_event"}', values: 0+0x30 0+500x30}
      - {series: 'inorder_waiting_entities{job="j",machine="m",reason="deferred"}', values: 80+0x60}
      - {series: 'inorder_waiting_entities{job="j",machine="m",reason="queued"}', values: 5+0x60}
      - {series: 'inorder_oldest_deferred_seconds{job="j",machine="m"}', values: 0+60x60}
      - {series: 'inorder_oldest_due_deadline_seconds{job="j",machine="m",reason="delayed"}', values: 0+60x60}
      - {series: 'inorder_oldest_due_deadline_seconds{job="j",machine="m",reason="lagging"}', values: 0+60x9 1+0x50}
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS{alertstate="firing"}[1h])', eval_time: 1h, exp_samples: []}

  - name: a deferred event that timed out and a deadline that stays due page, until they are gone
    interval: 1m
    input_series:
      - {series: 'inorder_waiting_entities{job="j",instance="a",machine="m",reason="deferred_timeout"}', values: 2+0x14 0+0x5}
      - {series: 'inorder_waiting_entities{job="j",instance="b",machine="m",reason="deferred_timeout"}', values: 2+0x14 0+0x5}
      - {series: 'inorder_oldest_due_deadline_seconds{job="j",instance="a",machine="m",reason="lagging"}', values: 0+60x14 0+0x5}
      - {series: 'inorder_oldest_due_deadline_seconds{job="j",instance="b",machine="m",reason="lagging"}', values: 0+60x14 0+0x5}
    alert_rule_test:
      - {alertname: InorderDeferredOld, eval_time: 4m}
      - alertname: InorderDeferredOld
        eval_time: 6m
        exp_alerts:
          - exp_labels: {job: j, machine: m, severity: page}
            exp_annotations:
              summary: "m: entities whose deferred event has timed out: 2"
              action: Find the keys with `inorder status`. `inorder explain KEY` names the state that the event awaits.
      - {alertname: InorderDeadlinesOverdue, eval_time: 10m}
      - alertname: InorderDeadlinesOverdue
        eval_time: 12m
        exp_alerts:
          - exp_labels: {job: j, machine: m, severity: page}
            exp_annotations:
              summary: "m: deadlines have been due for over ten minutes, and are not raised"
              action: Run `inorder status` for the group's lag. Deadlines wait until it has caught up on every partition.
    promql_expr_test:
      - {expr: ALERTS, eval_time: 16m, exp_samples: []}

  - name: illegal events that jump from 1% to 6% page, until they fall again
    interval: 1m
    input_series:
      - {series: 'inorder_events_total{job="j",machine="m",outcome="applied"}', values: 0+1000x120}
      - {series: 'order_violation_total{job="j",machine="m",kind="illegal_transition"}', values: 0+10x60 660+60x29 2410+10x29}
    alert_rule_test:
      - {alertname: InorderViolationsRising, eval_time: 60m}
      - alertname: InorderViolationsRising
        eval_time: 70m
        exp_alerts:
          - exp_labels: {job: j, machine: m, kind: illegal_transition, severity: page}
            exp_annotations:
              summary: "m: locks are healthy, yet illegal_transition violations are rising"
              action: &violations Find the keys with `inorder export violations`, then run `inorder explain KEY`.
      - {alertname: InorderViolationsRising, eval_time: 105m}

  - name: a steady 20% pages only until it is known to be usual
    interval: 1m
    input_series:
      - {series: 'inorder_events_total{job="j",machine="m",outcome="applied"}', values: 0+1000x120}
      - {series: 'order_violation_total{job="j",machine="m",kind="illegal_transition"}', values: 0+200x120}
    promql_expr_test:
      - {expr: 'count(ALERTS{alertstate="firing"})', eval_time: 10m, exp_samples: [{labels: '{}', value: 1}]}
      - {expr: 'count_over_time(ALERTS[80m])', eval_time: 2h, exp_samples: []}

  - name: one restarted sequence pages, however heavy or absent other traffic is
    interval: 1m
    input_series:
      - {series: 'inorder_events_total{job="j",machine="busy",outcome="applied"}', values: 0+1000000x80}
      - {series: 'order_violation_total{job="j",machine="busy",kind="conflict"}', values: 0+0x60 3+0x20}
      - {series: 'inorder_events_total{job="j",machine="idle",outcome="applied"}', values: 0+0x80}
      - {series: 'order_violation_total{job="j",machine="idle",kind="conflict"}', values: 0+0x60 3+0x20}
    alert_rule_test:
      - alertname: InorderViolationsRising
        eval_time: 65m
        exp_alerts:
          - exp_labels: {job: j, machine: busy, kind: conflict, severity: page}
            exp_annotations: {summary: "busy: locks are healthy, yet conflict violations are rising", action: *violations}
          - exp_labels: {job: j, machine: idle, kind: conflict, severity: page}
            exp_annotations: {summary: "idle: locks are healthy, yet conflict violations are rising", action: *violations}

  - name: slow row locks page in place of violations; a lease pages only for a tail
    interval: 1m
    input_series:
      - {series: 'inorder_events_total{job="j",machine="m",outcome="applied"}', values: 0+100x30}
      - {series: 'order_violation_total{job="j",machine="m",kind="conflict"}', values: 0+0x14 0+50x15}
      - {series: 'lock_hold_seconds_bucket{job="j",resource="inorder_entity",le="1"}', values: 0+0x30}
      - {series: 'lock_hold_seconds_bucket{job="j",resource="inorder_entity",le="5"}', values: 0+100x30}
      - {series: 'lock_hold_seconds_bucket{job="j",resource="inorder_entity",le="+Inf"}', values: 0+100x30}
      - {series: 'lock_hold_seconds_bucket{job="j",resource="nightly",le="30"}', values: 0+0x30}
      - {series: 'lock_hold_seconds_bucket{job="j",resource="nightly",le="60"}', values: 0+1x30}
      - {series: 'lock_hold_seconds_bucket{job="j",resource="nightly",le="+Inf"}', values: 0+1x30}
      - {series: 'lock_hold_seconds_bucket{job="j",resource="stock",le="0.01"}', values: 0+98x30}
      - {series: 'lock_hold_seconds_bucket{job="j",resource="stock",le="5"}', values: 0+98x30}
      - {series: 'lock_hold_seconds_bucket{job="j",resource="stock",le="10"}', values: 0+100x30}
      - {series: 'lock_hold_seconds_bucket{job="j",resource="stock",le="+Inf"}', values: 0+100x30}
    alert_rule_test:
      - {alertname: LockHoldTailLong, eval_time: 9m}
      - {alertname: InorderViolationsRising, eval_time: 25m}
      - alertname: LockHoldTailLong
        eval_time: 25m
        exp_alerts:
          - exp_labels: {job: j, resource: inorder_entity, severity: page}
            exp_annotations:
              summary: "inorder_entity: the slowest 1% of locks are held for over 4.96s"
              action: &hold Move slow work out from under the lock.
          - exp_labels: {job: j, resource: stock, severity: page}
            exp_annotations: {summary: "stock: the slowest 1% of locks are held for over 7.5s", action: *hold}

  - name: an old gap and held entities page once, with counts that replicas do not double
    interval: 1m
    input_series:
      - {series: 'inorder_waiting_entities{job="j",instance="a",machine="m",reason="gap_timeout"}', values: 3+0x20 0+0x5}
      - {series: 'inorder_waiting_entities{job="j",instance="b",machine="m",reason="gap_timeout"}', values: 3+0x20 0+0x5}
      - {series: 'inorder_waiting_entities{job="j",instance="a",machine="m",reason="hold"}', values: 2+0x20 0+0x5}
      - {series: 'inorder_waiting_entities{job="j",instance="b",machine="m",reason="hold"}', values: 2+0x20 0+0x5}
      - {series: 'inorder_waiting_entities{job="j",instance="a",machine="m",reason="retry"}', values: 1+0x20 0+0x5}
      - {series: 'inorder_oldest_retry_seconds{job="j",instance="a",machine="m"}', values: 0+60x20 0+0x5}
    alert_rule_test:
      - {alertname: InorderGapOld, eval_time: 4m}
      - alertname: InorderGapOld
        eval_time: 5m
        exp_alerts:
          - exp_labels: {job: j, machine: m, severity: page}
            exp_annotations:
              summary: "m: entities waiting for an overdue event: 3"
              action: Find the keys with `inorder status`. Have the event sent again, or run `inorder skip KEY`.
      - alertname: InorderEntitiesHeld
        eval_time: 15m
        exp_alerts:
          - &held
            exp_labels: {job: j, machine: m, reason: hold, severity: page}
            exp_annotations:
              summary: "m: entities stopped by hold: 2"
              action: &explain Find the keys with `inorder status`. `inorder explain KEY` names the event, handler or hook at fault.
      - alertname: InorderEntitiesHeld
        eval_time: 16m
        exp_alerts:
          - *held
          - exp_labels: {job: j, machine: m, reason: retry, severity: page}
            exp_annotations: {summary: "m: entities stopped by retry: 1", action: *explain}
      - {alertname: InorderGapOld, eval_time: 22m}
      - {alertname: InorderEntitiesHeld, eval_time: 22m}

  - name: a change of format pages; a few malformed records, or a small share, do not
    interval: 1m
    input_series:
      - {series: 'inorder_events_total{job="j",machine="all",outcome="applied"}', values: 0+0x40}
      - {series: 'inorder_events_total{job="j",machine="all",outcome="malformed"}', values: 0+0x10 50+50x9 500+0x19}
      - {series: 'inorder_events_total{job="j",machine="few",outcome="applied"}', values: 0+1x40}
      - {series: 'inorder_events_total{job="j",machine="few",outcome="malformed"}', values: 0+0x10 3+0x29}
      - {series: 'inorder_events_total{job="j",machine="share",outcome="applied"}', values: 0+1000x40}
      - {series: 'inorder_events_total{job="j",machine="share",outcome="malformed"}', values: 0+5x40}
    alert_rule_test:
      - {alertname: InorderRecordsMalformed, eval_time: 10m}
      - alertname: InorderRecordsMalformed
        eval_time: 15m
        exp_alerts:
          - exp_labels: {job: j, machine: all, severity: page}
            exp_annotations:
              summary: "all: records cannot be read, and are being set aside"
              action: Run `inorder export rejected` to see the causes.
      - {alertname: InorderRecordsMalformed, eval_time: 35m}

  - name: an old outbox pages once, however many replicas and machines report it
    interval: 1m
    input_series:
      - {series: 'inorder_oldest_outbox_seconds{job="j",instance="a",machine="m"}', values: 0+60x10 0+0x5}
      - {series: 'inorder_oldest_outbox_seconds{job="j",instance="b",machine="n"}', values: 0+60x10 0+0x5}
    alert_rule_test:
      - {alertname: InorderOutboxOld, eval_time: 7m}
      - alertname: InorderOutboxOld
        eval_time: 8m
        exp_alerts:
          - exp_labels: {job: j, severity: page}
            exp_annotations:
              summary: "j: outgoing events have waited for over five minutes"
              action: Check that a relay runs, and read its log.
      - {alertname: InorderOutboxOld, eval_time: 12m}

  - name: a stalled replica pages; one that works through a long backlog does not
    interval: 1m
    input_series:
      - {series: 'inorder_alive_timestamp_seconds{job="j",instance="busy",machine="m"}', values: 0+60x20}
      - {series: 'inorder_alive_timestamp_seconds{job="j",instance="stuck",machine="m"}', values: 0+60x5 300+0x9 960+60x4}
    alert_rule_test:
      - {alertname: InorderStalled, eval_time: 8m}
      - alertname: InorderStalled
        eval_time: 9m
        exp_alerts:
          - exp_labels: {job: j, instance: stuck, machine: m, severity: page}
            exp_annotations:
              summary: "m: stuck has work to do and makes no progress"
              action: Read its health check and its log, which tell the store from the brokers and the handlers.
      - {alertname: InorderStalled, eval_time: 17m}

  - name: a rebuild is stuck only before it replays
    interval: 1m
    input_series:
      - {series: 'inorder_rebuilding{job="j",instance="a",machine="m",stage="clearing"}', values: 1+0x30}
      - {series: 'inorder_rebuilding{job="j",instance="a",machine="long",stage="replaying"}', values: 1+0x30}
    alert_rule_test:
      - {alertname: InorderRebuildStuck, eval_time: 9m}
      - alertname: InorderRebuildStuck
        eval_time: 11m
        exp_alerts:
          - exp_labels: {job: j, machine: m, severity: page}
            exp_annotations:
              summary: "m: a rebuild has kept it from new events for ten minutes"
              action: Read inorder status, which gives the stage and any error of the OnRebuild hook.

  - name: the store is unreadable only if no replica can read it
    interval: 1m
    input_series:
      - {series: 'inorder_store_up{job="j",instance="a",machine="m"}', values: 0+0x30}
      - {series: 'inorder_store_up{job="j",instance="b",machine="m"}', values: 1+0x15 0+0x14}
    alert_rule_test:
      - {alertname: InorderStoreUnreadable, eval_time: 15m}
      - alertname: InorderStoreUnreadable
        eval_time: 30m
        exp_alerts:
          - exp_labels: {job: j, machine: m, severity: ticket}
            exp_annotations:
              summary: "m: no replica can read the store's gauges"
              action: Run `inorder status` to see the error. Until it is fixed, gaps and held entities raise no alert.

  - name: a truncation pages for an hour, also if it was found before the first scrape
    interval: 1m
    input_series:
      - {series: 'inorder_truncations_total{job="j",instance="a",machine="sound"}', values: 0+0x200}
      - {series: 'inorder_truncations_total{job="j",instance="a",machine="running"}', values: 0+0x99 1+0x100}
      - {series: 'inorder_truncations_total{job="j",instance="b",machine="starting"}', values: _x100 1+0x100}
    alert_rule_test:
      - {alertname: InorderLogTruncated, eval_time: 99m}
      - alertname: InorderLogTruncated
        eval_time: 101m
        exp_alerts:
          - exp_labels: {job: j, machine: running, severity: page}
            exp_annotations:
              summary: "running: Kafka lost records that had been read"
              action: &resend Run `inorder status` for the partition and offsets. Have the producer send the lost records again.
          - exp_labels: {job: j, machine: starting, severity: page}
            exp_annotations: {summary: "starting: Kafka lost records that had been read", action: *resend}
      - {alertname: InorderLogTruncated, eval_time: 162m}
