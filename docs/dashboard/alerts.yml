# The monitor has already weighed the evidence for each alarm and status, so these rules repeat none
# of its thresholds. Alarms fire at once; the others wait only to ride out a restart or a blip.
groups:
  - name: stream_boost
    rules:
      - alert: StreamBoostConceptDrift
        expr: stream_boost_active_alarms{kind="concept"} > 0
        labels:
          severity: critical
        annotations:
          summary: "The link between features and labels changed for key {{ $labels.key }}."

      - alert: StreamBoostMissingPositives
        expr: stream_boost_active_alarms{kind=~"ranking|recall"} > 0
        labels:
          severity: critical
        annotations:
          summary: "The {{ $labels.kind }} of the positive class got worse for key {{ $labels.key }}."

      - alert: StreamBoostAlertVolume
        expr: stream_boost_active_alarms{kind="alerts"} > 0
        labels:
          severity: warning
        annotations:
          summary: "The number of alerts changed for key {{ $labels.key }}."

      - alert: StreamBoostDataDrift
        expr: stream_boost_active_alarms{kind!~"concept|ranking|recall|alerts"} > 0
        labels:
          severity: warning
        annotations:
          summary: "An alarm of the kind {{ $labels.kind }} is active for key {{ $labels.key }}."

      # On a fast stream an alarm can begin and end between two scrapes.
      - alert: StreamBoostRecentAlarm
        expr: increase(stream_boost_alarms_total[15m]) > 0
        labels:
          severity: info
        annotations:
          summary: "Key {{ $labels.key }} raised an alarm in the last 15 minutes."

      - alert: StreamBoostBelowBaseline
        expr: stream_boost_status{status="weak"} == 1
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "For key {{ $labels.key }}, the model does not beat a baseline, or trails the incumbent."

      - alert: StreamBoostKeySilent
        expr: max by (job, instance, key) (stream_boost_status{status=~"silent|stopped"}) == 1
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "Key {{ $labels.key }} has no recent events, or its process has stopped."

      - alert: StreamBoostNotLearning
        expr: stream_boost_status{status=~"labels_stopped|paused"} == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "Key {{ $labels.key }} is not learning ({{ $labels.status }})."

      # Labels can be weeks late, so this one only informs.
      - alert: StreamBoostNotJudged
        expr: stream_boost_status{status="unjudged"} == 1
        for: 1d
        labels:
          severity: info
        annotations:
          summary: "For a day, key {{ $labels.key }} has had too few labels to judge its model."

      - alert: StreamBoostUnlabelledKeysInAlarm
        expr: stream_boost_unlabelled_keys_in_alarm > 0
        labels:
          severity: warning
        annotations:
          summary: "{{ $value }} keys with no series of their own are in alarm; see the live page."

      - alert: StreamBoostUnlabelledKeysInCaution
        expr: stream_boost_unlabelled_keys_in_caution > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $value }} keys with no series of their own are silent, weak or not learning."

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
