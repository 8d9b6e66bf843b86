# The monitor has already tested each drift alarm, so those alerts fire without a wait.
groups:
  - name: stream_boost
    rules:
      - alert: StreamBoostConceptDrift
        expr: stream_boost_active_alarms{kind="concept"} > 0
        labels:
          severity: critical
        annotations:
          summary: "The link between features and labels changed for key {{ $labels.key }}."

      - alert: StreamBoostDataDrift
        expr: stream_boost_active_alarms{kind!="concept"} > 0
        labels:
          severity: warning
        annotations:
          summary: "A {{ $labels.kind }} alarm is active for key {{ $labels.key }}."

      # On a fast stream an alarm can begin and end between two scrapes.
      - alert: StreamBoostRecentAlarm
        expr: increase(stream_boost_alarms_total[15m]) > 0
        labels:
          severity: info
        annotations:
          summary: "Key {{ $labels.key }} raised an alarm in the last 15 minutes."

      - alert: StreamBoostUnlabelledKeysInAlarm
        expr: stream_boost_unlabelled_keys_in_alarm > 0
        labels:
          severity: warning
        annotations:
          summary: "{{ $value }} keys with no series of their own are in alarm; see the live page."

      - alert: StreamBoostBelowBaseline
        expr: >-
          avg_over_time(stream_boost_accuracy[15m])
          < avg_over_time(stream_boost_no_change_accuracy[15m]) - 0.02
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "For key {{ $labels.key }}, repeating the last label beats the model."

      - alert: StreamBoostSnapshotsStopped
        expr: time() - stream_boost_last_snapshot_timestamp_seconds > 15 * 60
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "No snapshot has been written for 15 minutes."

      - alert: StreamBoostLinesSkipped
        expr: increase(stream_boost_skipped_lines_total[15m]) > 0
        labels:
          severity: info
        annotations:
          summary: "Some lines of the snapshot files could not be used; the live page says why."

      - alert: StreamBoostDashboardDown
        expr: up{job="stream_boost"} == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "Prometheus cannot reach the dashboard, so the other alerts are blind."
