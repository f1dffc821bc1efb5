# promtool test rules deploy/prometheus/rules.test.yml
# Each check lists every alert that fires, so one that should not have also fails it.
rule_files: [rules.yml]
evaluation_interval: 1m

tests:
  - name: A changed class mix never pages
    interval: 1m
    input_series:
      - &up {series: 'up{job="streamda", instance="a"}', values: 1x120}
      - {series: 'streamda_last_seen_timestamp_seconds{job="streamda", instance="a", stream="lot"}', values: 0+60x120}
      - {series: 'streamda_drift_events_total{job="streamda", instance="a", stream="lot"}', values: 2x120}
      - {series: 'streamda_class_mix_shift{job="streamda", instance="a", stream="lot"}', values: 0x9 0.9x110}
    promql_expr_test:
      - eval_time: 20m
        expr: &firing count by (alertname, stream) (ALERTS{alertstate="firing"})
        exp_samples: []
      - {eval_time: 60m, expr: *firing, exp_samples: []}

  - name: A changed camera pages, and the page ends by itself
    external_url: http://prometheus.example
    interval: 1m
    input_series:
      - *up
      - {series: 'streamda_last_seen_timestamp_seconds{job="streamda", instance="a", stream="gate"}', values: 0+60x120}
      - {series: 'streamda_drift_events_total{job="streamda", instance="a", stream="gate"}', values: 0x9 1x110}
    promql_expr_test:
      - {eval_time: 14m, expr: *firing, exp_samples: []}
      - eval_time: 16m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="StreamdaCameraChanged", stream="gate"}', value: 1}
      - {eval_time: 45m, expr: *firing, exp_samples: []}
    alert_rule_test:
      - eval_time: 16m
        alertname: StreamdaCameraChanged
        exp_alerts:
          - exp_labels: {job: streamda, stream: gate, trouble: changed, severity: page}
            exp_annotations:
              summary: Camera gate shows a scene that it has not shown before.
              runbook_url: http://prometheus.example/user/runbook.html#streamdacamerachanged

  - name: A reset ends the page at once
    interval: 1m
    input_series:
      - *up
      - {series: 'streamda_last_seen_timestamp_seconds{job="streamda", instance="a", stream="gate"}', values: 0+60x120}
      - {series: 'streamda_drift_events_total{job="streamda", instance="a", stream="gate"}', values: 0x9 1x110}
      - {series: 'streamda_drift_acknowledged{job="streamda", instance="a", stream="gate"}', values: _x18 1x100}
    promql_expr_test:
      - eval_time: 16m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="StreamdaCameraChanged", stream="gate"}', value: 1}
      - {eval_time: 20m, expr: *firing, exp_samples: []}

  - name: A counter that a crash sets back to its checkpoint is no change
    interval: 1m
    input_series:
      - *up
      - {series: 'streamda_last_seen_timestamp_seconds{job="streamda", instance="a", stream="gate"}', values: 0+60x120}
      - {series: 'streamda_drift_events_total{job="streamda", instance="a", stream="gate"}', values: 5x9 _ 4x110}
    promql_expr_test:
      - {eval_time: 20m, expr: *firing, exp_samples: []}

  - name: A fleet-wide change replaces the cameras' pages to its end, and hides no later knock
    external_url: http://prometheus.example
    interval: 1m
    input_series:
      - *up
      - {series: 'streamda_last_seen_timestamp_seconds{job="streamda", instance="a", stream="c1"}', values: 0+60x120}
      - {series: 'streamda_last_seen_timestamp_seconds{job="streamda", instance="a", stream="c2"}', values: 0+60x120}
      - {series: 'streamda_last_seen_timestamp_seconds{job="streamda", instance="a", stream="c3"}', values: 0+60x120}
      - {series: 'streamda_last_seen_timestamp_seconds{job="streamda", instance="a", stream="c4"}', values: 0+60x120}
      - {series: 'streamda_last_seen_timestamp_seconds{job="streamda", instance="a", stream="c5"}', values: 0+60x120}
      - {series: 'streamda_last_seen_timestamp_seconds{job="streamda", instance="a", stream="c6"}', values: 0+60x120}
      - {series: 'streamda_drift_events_total{job="streamda", instance="a", stream="c1"}', values: 0x9 1x110}
      - {series: 'streamda_drift_events_total{job="streamda", instance="a", stream="c2"}', values: 0x10 1x110}
      - {series: 'streamda_drift_events_total{job="streamda", instance="a", stream="c3"}', values: 0x11 1x110}
      - {series: 'streamda_drift_events_total{job="streamda", instance="a", stream="c4"}', values: 0x12 1x110}
      - {series: 'streamda_drift_events_total{job="streamda", instance="a", stream="c5"}', values: 0x13 1x110}
      - {series: 'streamda_drift_events_total{job="streamda", instance="a", stream="c6"}', values: 0x16 1x29 2x70}
    promql_expr_test:
      - eval_time: 17m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="StreamdaFleetChanged"}', value: 1}
      - eval_time: 35m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="StreamdaFleetChanged"}', value: 1}
      - {eval_time: 46m, expr: *firing, exp_samples: []}
      - eval_time: 58m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="StreamdaCameraChanged", stream="c6"}', value: 1}
    alert_rule_test:
      - eval_time: 20m
        alertname: StreamdaFleetChanged
        exp_alerts:
          - exp_labels: {job: streamda, trouble: changed, severity: page}
            exp_annotations:
              summary: 6 cameras changed within 30 minutes; look for a common cause.
              runbook_url: http://prometheus.example/user/runbook.html#streamdafleetchanged

  - name: A few changed cameras are no fleet-wide change, however small the fleet
    interval: 1m
    input_series:
      - *up
      - {series: 'streamda_last_seen_timestamp_seconds{job="streamda", instance="a", stream="c1"}', values: 0+60x120}
      - {series: 'streamda_last_seen_timestamp_seconds{job="streamda", instance="a", stream="c2"}', values: 0+60x120}
      - {series: 'streamda_drift_events_total{job="streamda", instance="a", stream="c1"}', values: 0x9 1x110}
      - {series: 'streamda_drift_events_total{job="streamda", instance="a", stream="c2"}', values: 0x9 1x110}
    promql_expr_test:
      - eval_time: 20m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="StreamdaCameraChanged", stream="c1"}', value: 1}
          - {labels: '{alertname="StreamdaCameraChanged", stream="c2"}', value: 1}

  - name: Nor are five cameras of seventeen
    interval: 1m
    input_series:
      - *up
      - {series: 'streamda_last_seen_timestamp_seconds{job="streamda", instance="a", stream="c1"}', values: 0+60x120}
      - {series: 'streamda_last_seen_timestamp_seconds{job="streamda", instance="a", stream="c2"}', values: 0+60x120}
      - {series: 'streamda_last_seen_timestamp_seconds{job="streamda", instance="a", stream="c3"}', values: 0+60x120}
      - {series: 'streamda_last_seen_timestamp_seconds{job="streamda", instance="a", stream="c4"}', values: 0+60x120}
      - {series: 'streamda_last_seen_timestamp_seconds{job="streamda", instance="a", stream="c5"}', values: 0+60x120}
      - {series: 'streamda_last_seen_timestamp_seconds{job="streamda", instance="a", stream="c6"}', values: 0+60x120}
      - {series: 'streamda_last_seen_timestamp_seconds{job="streamda", instance="a", stream="c7"}', values: 0+60x120}
      - {series: 'streamda_last_seen_timestamp_seconds{job="streamda", instance="a", stream="c8"}', values: 0+60x120}
      - {series: 'streamda_last_seen_timestamp_seconds{job="streamda", instance="a", stream="c9"}', values: 0+60x120}
      - {series: 'streamda_last_seen_timestamp_seconds{job="streamda", instance="a", stream="c10"}', values: 0+60x120}
      - {series: 'streamda_last_seen_timestamp_seconds{job="streamda", instance="a", stream="c11"}', values: 0+60x120}
      - {series: 'streamda_last_seen_timestamp_seconds{job="streamda", instance="a", stream="c12"}', values: 0+60x120}
      - {series: 'streamda_last_seen_timestamp_seconds{job="streamda", instance="a", stream="c13"}', values: 0+60x120}
      - {series: 'streamda_last_seen_timestamp_seconds{job="streamda", instance="a", stream="c14"}', values: 0+60x120}
      - {series: 'streamda_last_seen_timestamp_seconds{job="streamda", instance="a", stream="c15"}', values: 0+60x120}
      - {series: 'streamda_last_seen_timestamp_seconds{job="streamda", instance="a", stream="c16"}', values: 0+60x120}
      - {series: 'streamda_last_seen_timestamp_seconds{job="streamda", instance="a", stream="c17"}', values: 0+60x120}
      - {series: 'streamda_drift_events_total{job="streamda", instance="a", stream="c1"}', values: 0x9 1x110}
      - {series: 'streamda_drift_events_total{job="streamda", instance="a", stream="c2"}', values: 0x9 1x110}
      - {series: 'streamda_drift_events_total{job="streamda", instance="a", stream="c3"}', values: 0x9 1x110}
      - {series: 'streamda_drift_events_total{job="streamda", instance="a", stream="c4"}', values: 0x9 1x110}
      - {series: 'streamda_drift_events_total{job="streamda", instance="a", stream="c5"}', values: 0x9 1x110}
    promql_expr_test:
      - eval_time: 20m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="StreamdaCameraChanged", stream="c1"}', value: 1}
          - {labels: '{alertname="StreamdaCameraChanged", stream="c2"}', value: 1}
          - {labels: '{alertname="StreamdaCameraChanged", stream="c3"}', value: 1}
          - {labels: '{alertname="StreamdaCameraChanged", stream="c4"}', value: 1}
          - {labels: '{alertname="StreamdaCameraChanged", stream="c5"}', value: 1}

  - name: A stuck feed pages unless it soon recovers
    interval: 1m
    input_series:
      - *up
      - {series: 'streamda_last_seen_timestamp_seconds{job="streamda", instance="a", stream="gate"}', values: 0+60x120}
      - {series: 'streamda_last_seen_timestamp_seconds{job="streamda", instance="a", stream="lot"}', values: 0+60x120}
      - {series: 'streamda_feed_stuck{job="streamda", instance="a", stream="gate"}', values: 0x9 1x110}
      - {series: 'streamda_feed_stuck{job="streamda", instance="a", stream="lot"}', values: 0x9 1x5 0x100}
    promql_expr_test:
      - {eval_time: 15m, expr: *firing, exp_samples: []}
      - eval_time: 21m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="StreamdaCameraStuck", stream="gate"}', value: 1}

  - name: A blind camera pages once, though it is also a change
    interval: 1m
    input_series:
      - *up
      - {series: 'streamda_last_seen_timestamp_seconds{job="streamda", instance="a", stream="gate"}', values: 0+60x120}
      - {series: 'streamda_drift_events_total{job="streamda", instance="a", stream="gate"}', values: 0x9 1x110}
      - {series: 'streamda_feed_blind{job="streamda", instance="a", stream="gate"}', values: 0x9 1x110}
    promql_expr_test:
      - eval_time: 21m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="StreamdaCameraBlind", stream="gate"}', value: 1}

  - name: A foreign feed pages once, though it is also a change
    interval: 1m
    input_series:
      - *up
      - {series: 'streamda_last_seen_timestamp_seconds{job="streamda", instance="a", stream="gate"}', values: 0+60x120}
      - {series: 'streamda_drift_events_total{job="streamda", instance="a", stream="gate"}', values: 0x9 1x110}
      - {series: 'streamda_feed_foreign{job="streamda", instance="a", stream="gate"}', values: 0x9 1x110}
    promql_expr_test:
      - eval_time: 21m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="StreamdaCameraForeign", stream="gate"}', value: 1}

  - name: A day of low health is a ticket, but not a night of it, nor a camera that pages as blind
    interval: 5m
    input_series:
      - {series: 'up{job="streamda", instance="a"}', values: 1x310}
      - {series: 'streamda_health{job="streamda", instance="a", stream="gate"}', values: 0.4x310}
      - {series: 'streamda_health{job="streamda", instance="a", stream="night"}', values: 0.4x150 0.9x159}
      - {series: 'streamda_health{job="streamda", instance="a", stream="dark"}', values: 0x310}
      - {series: 'streamda_health{job="streamda", instance="a", stream="c1"}', values: 0.9x310}
      - {series: 'streamda_health{job="streamda", instance="a", stream="c2"}', values: 0.9x310}
      - {series: 'streamda_health{job="streamda", instance="a", stream="c3"}', values: 0.9x310}
      - {series: 'streamda_health{job="streamda", instance="a", stream="c4"}', values: 0.9x310}
      - {series: 'streamda_feed_blind{job="streamda", instance="a", stream="dark"}', values: 1x310}
    promql_expr_test:
      - eval_time: 25h
        expr: *firing
        exp_samples:
          - {labels: '{alertname="StreamdaCameraUnhealthy", stream="gate"}', value: 1}
          - {labels: '{alertname="StreamdaCameraBlind", stream="dark"}', value: 1}

  - name: A silent camera pages until it is forgotten, and one that failed over does not
    interval: 1m
    input_series:
      - *up
      - {series: 'streamda_last_seen_timestamp_seconds{job="streamda", instance="a", stream="gate"}', values: 0x39 stale}
      - {series: 'streamda_last_seen_timestamp_seconds{job="streamda", instance="a", stream="lot"}', values: 0x120}
      - {series: 'streamda_last_seen_timestamp_seconds{job="streamda", instance="b", stream="lot"}', values: 0+60x120}
    promql_expr_test:
      - {eval_time: 19m, expr: *firing, exp_samples: []}
      - eval_time: 22m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="StreamdaCameraSilent", stream="gate"}', value: 1}
      - {eval_time: 41m, expr: *firing, exp_samples: []}

  - name: A network outage is one page, which hides no other trouble
    interval: 1m
    input_series:
      - *up
      - {series: 'streamda_last_seen_timestamp_seconds{job="streamda", instance="a", stream="c1"}', values: 0x120}
      - {series: 'streamda_last_seen_timestamp_seconds{job="streamda", instance="a", stream="c2"}', values: 0x120}
      - {series: 'streamda_last_seen_timestamp_seconds{job="streamda", instance="a", stream="c3"}', values: 0x120}
      - {series: 'streamda_last_seen_timestamp_seconds{job="streamda", instance="a", stream="c4"}', values: 0x120}
      - {series: 'streamda_last_seen_timestamp_seconds{job="streamda", instance="a", stream="c5"}', values: 0x120}
      - {series: 'streamda_last_seen_timestamp_seconds{job="streamda", instance="a", stream="c6"}', values: 0+60x120}
      - {series: 'streamda_feed_stuck{job="streamda", instance="a", stream="c6"}', values: 1x120}
    promql_expr_test:
      - eval_time: 30m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="StreamdaFleetFeedsFailing"}', value: 1}
          - {labels: '{alertname="StreamdaCameraStuck", stream="c6"}', value: 1}

  - name: A daemon that is down pages, and its cameras do not
    interval: 1m
    input_series:
      - {series: 'up{job="streamda", instance="a"}', values: 1x9 0x110}
      - {series: 'streamda_last_seen_timestamp_seconds{job="streamda", instance="a", stream="gate"}', values: 0+60x9 stale}
    promql_expr_test:
      - {eval_time: 11m, expr: *firing, exp_samples: []}
      - eval_time: 40m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="StreamdaDaemonDown"}', value: 1}

  - name: A daemon that service discovery has lost pages, and one at a new address does not
    interval: 1m
    input_series:
      - *up
      - {series: 'up{job="streamda", instance="b"}', values: 1x30 stale}
      - {series: 'up{job="streamda", instance="b again"}', values: _x29 1x30 stale}
    promql_expr_test:
      - {eval_time: 45m, expr: *firing, exp_samples: []}
      - {eval_time: 62m, expr: *firing, exp_samples: []}
      - eval_time: 110m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="StreamdaDaemonMissing"}', value: 1}

  - name: A Prometheus that scrapes no daemon pages
    interval: 1m
    input_series:
      - {series: 'up{job="node", instance="a"}', values: 0x120}
    promql_expr_test:
      - eval_time: 6m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="StreamdaNoDaemons"}', value: 1}

  - name: A crash loop pages, and one restart does not
    interval: 1m
    input_series:
      - *up
      - {series: 'process_start_time_seconds{job="streamda", instance="a", process="server"}', values: 0x9 600x9 1200x4 1500x60}
    promql_expr_test:
      - {eval_time: 15m, expr: *firing, exp_samples: []}
      - eval_time: 26m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="StreamdaDaemonRestarting"}', value: 1}

  - name: A full disk pages
    external_url: http://prometheus.example
    interval: 1m
    input_series:
      - *up
      - {series: 'streamda_checkpoint_age_seconds{job="streamda", instance="a"}', values: 0+60x120}
      - {series: 'streamda_checkpoint_failures_total{job="streamda", instance="a"}', values: 0x4 1+1x110}
    promql_expr_test:
      - {eval_time: 10m, expr: *firing, exp_samples: []}
      - eval_time: 20m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="StreamdaCheckpointsFailing"}', value: 1}
    alert_rule_test:
      - eval_time: 20m
        alertname: StreamdaCheckpointsFailing
        exp_alerts:
          - exp_labels: {job: streamda, instance: a, severity: page}
            exp_annotations:
              summary: A crash of a would lose 20m 0s of learning.
              runbook_url: http://prometheus.example/user/runbook.html#streamdacheckpointsfailing

  - name: One failed checkpoint does not page, and a disk that hangs does
    interval: 1m
    input_series:
      - *up
      - {series: 'streamda_checkpoint_age_seconds{job="streamda", instance="a"}', values: 0+60x10 0+60x110}
      - {series: 'streamda_checkpoint_failures_total{job="streamda", instance="a"}', values: 0x4 1x110}
    promql_expr_test:
      - {eval_time: 18m, expr: *firing, exp_samples: []}
      - {eval_time: 40m, expr: *firing, exp_samples: []}
      - eval_time: 80m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="StreamdaCheckpointsFailing"}', value: 1}

  - name: Slow replies
    interval: 1m
    input_series:
      - *up
      - {series: 'streamda_reply_duration_seconds_bucket{job="streamda", instance="a", le="0.025"}', values: 0+995x29 29850+900x90}
      - {series: 'streamda_reply_duration_seconds_bucket{job="streamda", instance="a", le="0.1"}', values: 0+1000x120}
      - {series: 'streamda_reply_duration_seconds_bucket{job="streamda", instance="a", le="+Inf"}', values: 0+1000x120}
    promql_expr_test:
      - {eval_time: 25m, expr: *firing, exp_samples: []}
      - eval_time: 55m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="StreamdaRepliesSlow"}', value: 1}

  - name: Lasting overload, but not the jump of a counter set back by a crash
    interval: 1m
    input_series:
      - *up
      - {series: 'streamda_rows_total{job="streamda", instance="a", stream="gate"}', values: 0+1000x120}
      - {series: 'streamda_rows_skipped_total{job="streamda", instance="a", stream="gate"}', values: 9000x9 8000x19 8000+500x90}
    promql_expr_test:
      - {eval_time: 14m, expr: *firing, exp_samples: []}
      - {eval_time: 28m, expr: *firing, exp_samples: []}
      - eval_time: 55m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="StreamdaOverloaded"}', value: 1}

  - name: The limit on streams comes near
    interval: 1m
    input_series:
      - *up
      - {series: 'streamda_streams{job="streamda", instance="a"}', values: 899x19 900x100}
      - {series: 'streamda_max_streams{job="streamda", instance="a"}', values: 1000x120}
    promql_expr_test:
      - {eval_time: 19m, expr: *firing, exp_samples: []}
      - eval_time: 40m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="StreamdaStreamLimitNear"}', value: 1}

  - name: Steady rejections, but not a single one, nor an operator who watches a fleet
    interval: 1m
    input_series:
      - *up
      - {series: 'streamda_rejected_messages_total{job="streamda", instance="a", code="wrong_width"}', values: 0 1x29 2+1x90}
      - {series: 'streamda_rejected_messages_total{job="streamda", instance="a", code="unknown_stream"}', values: 0+30x120}
    promql_expr_test:
      - {eval_time: 3m, expr: *firing, exp_samples: []}
      - {eval_time: 20m, expr: *firing, exp_samples: []}
      - eval_time: 50m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="StreamdaMessagesRejected"}', value: 1}

  - name: An error in learning, until the stream is reset
    interval: 1m
    input_series:
      - *up
      - {series: 'streamda_learning_stopped{job="streamda", instance="a", stream="gate"}', values: 0x9 1x29 0x80}
    promql_expr_test:
      - {eval_time: 9m, expr: *firing, exp_samples: []}
      - eval_time: 11m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="StreamdaLearningStopped", stream="gate"}', value: 1}
      - {eval_time: 41m, expr: *firing, exp_samples: []}

  - name: Tunings that fail, but not ones that the guard refuses
    interval: 1m
    input_series:
      - *up
      - {series: 'streamda_tunings_total{job="streamda", instance="a", outcome="refused"}', values: 0+1x30 30x90}
      - {series: 'streamda_tunings_total{job="streamda", instance="a", outcome="promoted"}', values: 0x120}
      - {series: 'streamda_tunings_total{job="streamda", instance="a", outcome="timeout"}', values: 0x30 1+1x90}
    promql_expr_test:
      - {eval_time: 55m, expr: *firing, exp_samples: []}
      - eval_time: 90m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="StreamdaTuningsFailing"}', value: 1}

  - name: A camera that an audit sent back, until it is resumed
    interval: 1m
    input_series:
      - *up
      - {series: 'streamda_audit_loss{job="streamda", instance="a", stream="gate"}', values: 0x9 1x29 0x80}
    promql_expr_test:
      - {eval_time: 9m, expr: *firing, exp_samples: []}
      - eval_time: 11m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="StreamdaCameraWentBack", stream="gate"}', value: 1}
      - {eval_time: 41m, expr: *firing, exp_samples: []}

  - name: The fleet's gain weighs daemons by their rows, and one without labels widens its interval
    interval: 1m
    input_series:
      - {series: 'streamda_fleet_gain_rows{job="streamda", instance="a"}', values: 3000x120}
      - {series: 'streamda_fleet_gain_ratio{job="streamda", instance="a"}', values: 0.08x120}
      - {series: 'streamda_fleet_gain_low_ratio{job="streamda", instance="a"}', values: 0.04x120}
      - {series: 'streamda_fleet_gain_high_ratio{job="streamda", instance="a"}', values: 0.12x120}
      - {series: 'streamda_fleet_gain_rows{job="streamda", instance="b"}', values: 1000x120}
      - {series: 'streamda_fleet_gain_ratio{job="streamda", instance="b"}', values: 0.2x120}
      - {series: 'streamda_fleet_gain_low_ratio{job="streamda", instance="b"}', values: 0.04x120}
      - {series: 'streamda_fleet_gain_high_ratio{job="streamda", instance="b"}', values: 0.36x120}
      - {series: 'streamda_fleet_gain_rows{job="streamda", instance="c"}', values: 4000x120}
      - {series: 'streamda_fleet_changed_rows{job="streamda", instance="a"}', values: 600x120}
      - {series: 'streamda_fleet_changed_rows{job="streamda", instance="b"}', values: 400x120}
      - {series: 'streamda_fleet_changed_rows{job="streamda", instance="c"}', values: 800x120}
    promql_expr_test:
      - eval_time: 5m
        expr: round(100 * job:streamda_gain:ratio)
        exp_samples: [{labels: '{job="streamda"}', value: 10}]
      - eval_time: 5m
        expr: round(100 * job:streamda_gain_low:ratio)
        exp_samples: [{labels: '{job="streamda"}', value: -7}]
      - eval_time: 5m
        expr: round(100 * job:streamda_gain_high:ratio)
        exp_samples: [{labels: '{job="streamda"}', value: 18}]

  - name: A dead camera pages once, as offline, and a short outage does not
    interval: 1m
    input_series:
      - *up
      - {series: 'streamda_last_seen_timestamp_seconds{job="streamda", instance="a", stream="gate"}', values: 0+60x10 600x110}
      - {series: 'streamda_watch_online{job="watch", instance="w", camera="gate"}', values: 1x9 0x110}
      - {series: 'streamda_watch_camera_offline{job="watch", instance="w", camera="gate"}', values: 0x9 1x110}
      - {series: 'streamda_watch_online{job="watch", instance="w", camera="yard"}', values: 1x11 0 1x100}
      - {series: 'streamda_watch_camera_offline{job="watch", instance="w", camera="yard"}', values: 0x11 1 0x100}
    promql_expr_test:
      - {eval_time: 11m, expr: *firing, exp_samples: []}
      - eval_time: 12m
        expr: *firing
        exp_samples: &offline
          - {labels: '{alertname="StreamdaCameraOffline", stream="gate"}', value: 1}
      - {eval_time: 60m, expr: *firing, exp_samples: *offline}

  - name: Cameras without a daemon page together, and are not called offline
    interval: 1m
    input_series:
      - *up
      - {series: 'streamda_watch_online{job="watch", instance="w", camera="gate"}', values: 1x9 0x110}
      - {series: 'streamda_watch_online{job="watch", instance="w", camera="yard"}', values: 1x9 0x110}
      - {series: 'streamda_watch_camera_offline{job="watch", instance="w", camera="gate"}', values: 0x120}
      - {series: 'streamda_watch_camera_offline{job="watch", instance="w", camera="yard"}', values: 0x120}
    promql_expr_test:
      - {eval_time: 14m, expr: *firing, exp_samples: []}
      - eval_time: 16m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="StreamdaCamerasUnanswered"}', value: 1}

  - name: A moved camera pages as moved and not as changed, until its regions have followed
    interval: 1m
    input_series:
      - *up
      - {series: 'streamda_last_seen_timestamp_seconds{job="streamda", instance="a", stream="gate"}', values: 0+60x120}
      - {series: 'streamda_drift_events_total{job="streamda", instance="a", stream="gate"}', values: 0x9 1x110}
      - {series: 'streamda_camera_moved{job="streamda", instance="a", stream="gate"}', values: 0x9 1x49 0x60}
    promql_expr_test:
      - {eval_time: 12m, expr: *firing, exp_samples: []}
      - eval_time: 20m
        expr: *firing
        exp_samples:
          - {labels: '{alertname="StreamdaCameraMoved", stream="gate"}', value: 1}
      - {eval_time: 62m, expr: *firing, exp_samples: []}
