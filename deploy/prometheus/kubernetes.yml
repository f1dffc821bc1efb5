# For a Prometheus in the cluster. SRV records give each daemon a name that outlives its pod.
global:
  scrape_interval: 30s
  evaluation_interval: 30s

rule_files: [rules.yml]

scrape_configs:
  - job_name: streamda
    dns_sd_configs:
      - names: [_metrics._tcp.streamda.streamda.svc.cluster.local]
