# The rules that wait for minutes, in promtool's simulated time.
rule_files:
  - ../../docs/dashboard/alerts.yml

tests:
  - interval: 1m
    input_series:
      - { series: 'stream_boost_accuracy{key="poor"}', values: 0.6x40 }
      - { series: 'stream_boost_accuracy{key="good"}', values: 0.9x40 }
      - { series: 'stream_boost_no_change_accuracy{key="poor"}', values: 0.8x40 }
      - { series: 'stream_boost_no_change_accuracy{key="good"}', values: 0.8x40 }
      - { series: stream_boost_last_snapshot_timestamp_seconds, values: 0+60x10 600x30 }
      - { series: 'up{job="stream_boost"}', values: 1x30 0x10 }
    promql_expr_test:
      - expr: ALERTS{alertstate="firing"}
        eval_time: 14m
        exp_samples: []
      - expr: count by (alertname, key) (ALERTS{alertstate="firing"})
        eval_time: 40m
        exp_samples:
          - { labels: '{alertname="StreamBoostBelowBaseline", key="poor"}', value: 1 }
          - { labels: '{alertname="StreamBoostSnapshotsStopped"}', value: 1 }
          - { labels: '{alertname="StreamBoostDashboardDown"}', value: 1 }
