# The rules in promtool's simulated time: which fire, for which key, and how soon.
rule_files:
  - ../../docs/dashboard/alerts.yml

tests:
  - name: Each kind of alarm fires one rule, at once and only while it lasts
    interval: 1m
    input_series:
      - { series: 'stream_boost_active_alarms{key="a", kind="concept"}', values: 0 1 0 }
      - { series: 'stream_boost_active_alarms{key="b", kind="ranking"}', values: 0 1 0 }
      - { series: 'stream_boost_active_alarms{key="c", kind="recall"}', values: 0 1 0 }
      - { series: 'stream_boost_active_alarms{key="d", kind="alerts"}', values: 0 1 0 }
      - { series: 'stream_boost_active_alarms{key="e", kind="feature"}', values: 0 2 0 }
      - { series: 'stream_boost_active_alarms{key="f", kind="other"}', values: 0 1 0 }
    promql_expr_test:
      - { expr: ALERTS, eval_time: 0m, exp_samples: [] }
      - expr: count by (alertname, key) (ALERTS{alertstate="firing"})
        eval_time: 1m
        exp_samples:
          - { labels: '{alertname="StreamBoostConceptDrift", key="a"}', value: 1 }
          - { labels: '{alertname="StreamBoostMissingPositives", key="b"}', value: 1 }
          - { labels: '{alertname="StreamBoostMissingPositives", key="c"}', value: 1 }
          - { labels: '{alertname="StreamBoostAlertVolume", key="d"}', value: 1 }
          - { labels: '{alertname="StreamBoostDataDrift", key="e"}', value: 1 }
          - { labels: '{alertname="StreamBoostDataDrift", key="f"}', value: 1 }
      - { expr: ALERTS, eval_time: 2m, exp_samples: [] }

  - name: Statuses fire when they last, and not for a restart or a healthy key
    interval: 1m
    input_series:
      - { series: 'stream_boost_status{key="good", status="ok"}', values: 1x1500 }
      - { series: 'stream_boost_status{key="good", status="weak"}', values: 0x1500 }
      - { series: 'stream_boost_status{key="restarted", status="stopped"}', values: 1x2 0x40 }
      - { series: 'stream_boost_status{key="poor", status="weak"}', values: 1x40 }
      - { series: 'stream_boost_status{key="dead", status="silent"}', values: 1x40 }
      - { series: 'stream_boost_status{key="off", status="stopped"}', values: 1x40 }
      - { series: 'stream_boost_status{key="blind", status="labels_stopped"}', values: 1x40 }
      - { series: 'stream_boost_status{key="stuck", status="paused"}', values: 1x40 }
      - { series: 'stream_boost_status{key="new", status="unjudged"}', values: 1x1500 }
      - { series: stream_boost_unlabelled_keys_in_caution, values: 3x40 }
    promql_expr_test:
      - { expr: 'ALERTS{alertstate="firing"}', eval_time: 4m, exp_samples: [] }
      - expr: count by (alertname, key) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - { labels: '{alertname="StreamBoostBelowBaseline", key="poor"}', value: 1 }
          - { labels: '{alertname="StreamBoostKeySilent", key="dead"}', value: 1 }
          - { labels: '{alertname="StreamBoostKeySilent", key="off"}', value: 1 }
          - { labels: '{alertname="StreamBoostNotLearning", key="blind"}', value: 1 }
          - { labels: '{alertname="StreamBoostNotLearning", key="stuck"}', value: 1 }
          - { labels: '{alertname="StreamBoostUnlabelledKeysInCaution"}', value: 1 }
      - expr: count by (alertname, key) (ALERTS{alertstate="firing"})
        eval_time: 24h10m
        exp_samples:
          - { labels: '{alertname="StreamBoostNotJudged", key="new"}', value: 1 }

  - name: The files stop growing, and then the dashboard goes down
    interval: 1m
    input_series:
      - { series: stream_boost_last_snapshot_timestamp_seconds, values: 0+60x10 600x30 }
      - { series: 'up{job="stream_boost"}', values: 1x30 0x10 }
    promql_expr_test:
      - { expr: 'ALERTS{alertstate="firing"}', eval_time: 29m, exp_samples: [] }
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 40m
        exp_samples:
          - { labels: '{alertname="StreamBoostSnapshotsStopped"}', value: 1 }
          - { labels: '{alertname="StreamBoostDashboardDown"}', value: 1 }
