# For a Prometheus in the cluster. Each daemon has a name that outlives its pod.
global:
  scrape_interval: 30s
  evaluation_interval: 30s

rule_files: [rules.yml]

scrape_configs:
  - job_name: streamda
    # Listed, since a pod that cannot be scheduled has no DNS record: it must show as down.
    static_configs:
      - targets:
          - streamda-0.streamda.streamda.svc.cluster.local:9555
          - streamda-1.streamda.streamda.svc.cluster.local:9555
          - streamda-2.streamda.streamda.svc.cluster.local:9555
    # Any further ones. Prometheus scrapes a daemon that is both listed and found only once.
    dns_sd_configs:
      - names: [_metrics._tcp.streamda.streamda.svc.cluster.local]
