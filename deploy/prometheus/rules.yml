# One Prometheus job is one fleet. docs/runbook.md has an entry for each alert,
# and docs/deployment.md says how Prometheus serves that page for the alerts' links.
# No rule reads streamda_class_mix_shift: a car park that fills up is not a fault.
groups:
  # These rules depend on each other, so they stay in one group and in this order.
  - name: streamda-cameras
    rules:
      # After a failover several daemons know a camera, and the latest to hear from it is right.
      - record: stream:streamda_silence:seconds
        expr: time() - max by (job, stream) (streamda_last_seen_timestamp_seconds)

      # A camera's troubles, each a series that is 1 while it lasts and absent otherwise.
      # Not increase(): a crash can set this counter back to its checkpoint, and increase() would
      # take that for a restart from zero and report every past change again.
      - record: stream:streamda_trouble:info
        labels: {trouble: changed}
        expr: |
          group by (job, stream) (
            streamda_drift_events_total > min_over_time(streamda_drift_events_total[30m])
              unless streamda_drift_acknowledged == 1
          )
      - record: stream:streamda_trouble:info
        labels: {trouble: stuck}
        expr: group by (job, stream) (streamda_feed_stuck == 1)
      - record: stream:streamda_trouble:info
        labels: {trouble: blind}
        expr: group by (job, stream) (streamda_feed_blind == 1)
      - record: stream:streamda_trouble:info
        labels: {trouble: foreign}
        expr: group by (job, stream) (streamda_feed_foreign == 1)
      - record: stream:streamda_trouble:info
        labels: {trouble: moved}
        expr: group by (job, stream) (streamda_camera_moved == 1)
      # If `watch` knows why a camera is silent, its own alerts say so.
      - record: stream:streamda_trouble:info
        labels: {trouble: silent}
        expr: |
          group by (job, stream) (stream:streamda_silence:seconds > 15 * 60)
          unless on (stream) label_replace(streamda_watch_online == 0, "stream", "$1", "camera", "(.*)")

      # The number of cameras with a trouble, if that is at least 5 and at least 30% of the fleet.
      - record: job:streamda_fleet_trouble:count
        expr: |
          (count by (job, trouble) (stream:streamda_trouble:info) >= 5)
          >= on (job) group_left () 0.3 * count by (job) (stream:streamda_silence:seconds)

      # What is left for the per-camera alerts. The 10 minutes keep the last cameras of a
      # fleet-wide event from paging one by one as it ends.
      - record: stream:streamda_own_trouble:info
        expr: |
          stream:streamda_trouble:info
          unless on (job, trouble) last_over_time(job:streamda_fleet_trouble:count[10m])

      - alert: StreamdaFleetChanged
        expr: job:streamda_fleet_trouble:count{trouble="changed"}
        for: 2m
        labels: {severity: page}
        annotations:
          summary: "{{ $value }} cameras changed within 30 minutes; look for a common cause."
          runbook_url: "{{ $externalURL }}/user/runbook.html#streamdafleetchanged"

      - alert: StreamdaFleetFeedsFailing
        expr: job:streamda_fleet_trouble:count{trouble!="changed"}
        for: 2m
        labels: {severity: page}
        annotations:
          summary: "{{ $value }} cameras are {{ $labels.trouble }}; look for a common cause."
          runbook_url: "{{ $externalURL }}/user/runbook.html#streamdafleetfeedsfailing"

      # The wait of each per-camera alert gives a fleet-wide event time to show as one.
      - alert: StreamdaCameraChanged
        expr: |
          stream:streamda_own_trouble:info{trouble="changed"}
          unless on (job, stream) stream:streamda_trouble:info{trouble=~"stuck|blind|foreign|moved"}
        for: 5m
        labels: {severity: page}
        annotations:
          summary: "Camera {{ $labels.stream }} shows a scene that it has not shown before."
          runbook_url: "{{ $externalURL }}/user/runbook.html#streamdacamerachanged"

      - alert: StreamdaCameraStuck
        expr: stream:streamda_own_trouble:info{trouble="stuck"}
        for: 10m
        labels: {severity: page}
        annotations:
          summary: "Camera {{ $labels.stream }} repeats its vectors exactly; has its picture frozen?"
          runbook_url: "{{ $externalURL }}/user/runbook.html#streamdacamerastuck"

      - alert: StreamdaCameraBlind
        expr: stream:streamda_own_trouble:info{trouble="blind"}
        for: 10m
        labels: {severity: page}
        annotations:
          summary: "Camera {{ $labels.stream }} sees nothing; is its lens covered, or its view dark?"
          runbook_url: "{{ $externalURL }}/user/runbook.html#streamdacamerablind"

      - alert: StreamdaCameraForeign
        expr: stream:streamda_own_trouble:info{trouble="foreign"}
        for: 10m
        labels: {severity: page}
        annotations:
          summary: "Camera {{ $labels.stream }} sends vectors that are nothing like the source's."
          runbook_url: "{{ $externalURL }}/user/runbook.html#streamdacameraforeign"

      - alert: StreamdaCameraMoved
        expr: stream:streamda_own_trouble:info{trouble="moved"}
        for: 3m
        labels: {severity: page}
        annotations:
          summary: "Camera {{ $labels.stream }} has moved, so its regions are off."
          runbook_url: "{{ $externalURL }}/user/runbook.html#streamdacameramoved"

      # This rule and the next read the metrics of `streamda watch`, under any job.
      - alert: StreamdaCameraOffline
        expr: |
          group by (job, stream) (
            label_replace(streamda_watch_camera_offline == 1, "stream", "$1", "camera", "(.*)")
          )
        for: 2m
        labels: {severity: page}
        annotations:
          summary: "Camera {{ $labels.stream }} gives `watch` no good frames."
          runbook_url: "{{ $externalURL }}/user/runbook.html#streamdacameraoffline"

      - alert: StreamdaCamerasUnanswered
        expr: count by (job, instance) (streamda_watch_online == 0 unless streamda_watch_camera_offline == 1)
        for: 5m
        labels: {severity: page}
        annotations:
          summary: "`watch` on {{ $labels.instance }} gets no answers for {{ $value }} cameras."
          runbook_url: "{{ $externalURL }}/user/runbook.html#streamdacamerasunanswered"

      - alert: StreamdaCameraSilent
        expr: stream:streamda_own_trouble:info{trouble="silent"}
        for: 5m
        labels: {severity: page}
        annotations:
          summary: "Camera {{ $labels.stream }} has stopped sending."
          runbook_url: "{{ $externalURL }}/user/runbook.html#streamdacamerasilent"

      # Health only ranks, so the fleet is the measure. A night of one class lowers it, hence a day.
      - alert: StreamdaCameraUnhealthy
        expr: |
          max by (job, stream) (max_over_time(streamda_health[1h]))
          < on (job) group_left () 2 / 3 * quantile by (job) (0.5, max_over_time(streamda_health[1h]))
          unless on (job, stream) stream:streamda_trouble:info{trouble!="changed"}
        for: 24h
        labels: {severity: ticket}
        annotations:
          summary: "Camera {{ $labels.stream }} has ranked far below its fleet for a day."
          runbook_url: "{{ $externalURL }}/user/runbook.html#streamdacameraunhealthy"

  - name: streamda-gain
    rules:
      - alert: StreamdaCameraWentBack
        expr: max by (job, stream) (streamda_audit_loss) == 1
        labels: {severity: ticket}
        annotations:
          summary: "An audit showed a loss on camera {{ $labels.stream }}. Unless it is frozen, the source model answers."
          runbook_url: "{{ $externalURL }}/user/runbook.html#streamdacamerawentback"

      # Each daemon counts by its rows. Their errors are independent, so the distances to the ends of
      # their intervals add in squares. A daemon without audit labels counts as in `streamda status`:
      # the estimate takes its changed answers to be like the others, and the interval assumes nothing.
      - record: instance:streamda_fleet_gain_weight:ratio
        expr: streamda_fleet_gain_rows / on (job) group_left () sum by (job) (streamda_fleet_gain_rows)
      - record: job:streamda_audited_gain:ratio
        expr: sum by (job) (instance:streamda_fleet_gain_weight:ratio * streamda_fleet_gain_ratio)
      - record: job:streamda_unaudited:ratio
        expr: |
          sum by (job) (streamda_fleet_gain_ratio * 0 or streamda_fleet_changed_rows)
          / sum by (job) (streamda_fleet_gain_rows)
      - record: job:streamda_gain:ratio
        expr: |
          job:streamda_audited_gain:ratio * sum by (job) (streamda_fleet_changed_rows)
          / sum by (job) (streamda_fleet_changed_rows and streamda_fleet_gain_ratio)
      - record: job:streamda_gain_low:ratio
        expr: |
          job:streamda_audited_gain:ratio - job:streamda_unaudited:ratio - sqrt(sum by (job) ((
            instance:streamda_fleet_gain_weight:ratio * (streamda_fleet_gain_ratio - streamda_fleet_gain_low_ratio)
          ) ^ 2))
      - record: job:streamda_gain_high:ratio
        expr: |
          job:streamda_audited_gain:ratio + job:streamda_unaudited:ratio + sqrt(sum by (job) ((
            instance:streamda_fleet_gain_weight:ratio * (streamda_fleet_gain_high_ratio - streamda_fleet_gain_ratio)
          ) ^ 2))

  - name: streamda-daemons
    rules:
      - alert: StreamdaDaemonDown
        expr: up{job=~"streamda.*"} == 0
        for: 2m
        labels: {severity: page}
        annotations:
          summary: "The daemon {{ $labels.instance }} cannot be scraped."
          runbook_url: "{{ $externalURL }}/user/runbook.html#streamdadaemondown"

      # Service discovery drops a daemon that is gone, so it never shows as down. This counts them,
      # as a new pod may have a new address. Not the maximum: in a rollout, old and new can overlap.
      - alert: StreamdaDaemonMissing
        expr: |
          floor(quantile_over_time(0.9, count by (job) (up{job=~"streamda.*"})[6h:1m]))
          - count by (job) (up{job=~"streamda.*"}) > 0
        for: 5m
        labels: {severity: page}
        annotations:
          summary: "Prometheus no longer finds {{ $value }} of the daemons of {{ $labels.job }}."
          runbook_url: "{{ $externalURL }}/user/runbook.html#streamdadaemonmissing"

      - alert: StreamdaNoDaemons
        expr: absent(up{job=~"streamda.*"})
        for: 5m
        labels: {severity: page}
        annotations:
          summary: "Prometheus has no target in a job whose name starts with streamda."
          runbook_url: "{{ $externalURL }}/user/runbook.html#streamdanodaemons"

      - alert: StreamdaDaemonRestarting
        expr: |
          max by (job, instance) (changes(process_start_time_seconds{job=~"streamda.*"}[30m])) >= 3
        labels: {severity: page}
        annotations:
          summary: "The daemon {{ $labels.instance }} restarted {{ $value }} times in 30 minutes."
          runbook_url: "{{ $externalURL }}/user/runbook.html#streamdadaemonrestarting"

      # One failure that the next try mends is no news. A disk that hangs counts no failure at all.
      - alert: StreamdaCheckpointsFailing
        expr: |
          streamda_checkpoint_age_seconds > 10 * 60
            and increase(streamda_checkpoint_failures_total[15m]) > 0
          or streamda_checkpoint_age_seconds > 60 * 60
        for: 5m
        labels: {severity: page}
        annotations:
          summary: "A crash of {{ $labels.instance }} would lose {{ $value | humanizeDuration }} of learning."
          runbook_url: "{{ $externalURL }}/user/runbook.html#streamdacheckpointsfailing"

      - alert: StreamdaRepliesSlow
        expr: histogram_quantile(0.99, rate(streamda_reply_duration_seconds_bucket[5m])) > 0.025
        for: 15m
        labels: {severity: ticket}
        annotations:
          summary: "Over 1% of the replies of {{ $labels.instance }} take more than 25 ms."
          runbook_url: "{{ $externalURL }}/user/runbook.html#streamdarepliesslow"

      - alert: StreamdaOverloaded
        expr: |
          sum by (job, instance) (rate(streamda_rows_skipped_total[5m]))
          / sum by (job, instance) (rate(streamda_rows_total[5m])) > 0.1
        for: 15m
        labels: {severity: ticket}
        annotations:
          summary: "Learning on {{ $labels.instance }} skips {{ $value | humanizePercentage }} of the rows."
          runbook_url: "{{ $externalURL }}/user/runbook.html#streamdaoverloaded"

      - alert: StreamdaStreamLimitNear
        expr: streamda_streams / streamda_max_streams >= 0.9
        for: 15m
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.instance }} holds {{ $value | humanizePercentage }} of the streams that it may."
          runbook_url: "{{ $externalURL }}/user/runbook.html#streamdastreamlimitnear"

      # The wait is longer than the window, so that an operator's one typing error passes.
      # In a fleet, unknown_stream is normal: a command asks every daemon for the stream.
      - alert: StreamdaMessagesRejected
        expr: rate(streamda_rejected_messages_total{code!="unknown_stream"}[5m]) > 0
        for: 15m
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.instance }} keeps refusing messages with {{ $labels.code }}."
          runbook_url: "{{ $externalURL }}/user/runbook.html#streamdamessagesrejected"

      - alert: StreamdaLearningStopped
        expr: streamda_learning_stopped == 1
        labels: {severity: ticket}
        annotations:
          summary: "An error stopped learning for camera {{ $labels.stream }}; the source model answers."
          runbook_url: "{{ $externalURL }}/user/runbook.html#streamdalearningstopped"

      # A candidate that the guard refuses is a tuning that worked.
      - alert: StreamdaTuningsFailing
        expr: |
          (sum by (job, instance) (increase(streamda_tunings_total{outcome=~"failed|timeout"}[6h])) >= 3)
          > sum by (job, instance) (increase(streamda_tunings_total{outcome=~"promoted|refused"}[6h]))
        for: 15m
        labels: {severity: ticket}
        annotations:
          summary: "Most tunings of {{ $labels.instance }} fail or run out of time."
          runbook_url: "{{ $externalURL }}/user/runbook.html#streamdatuningsfailing"
