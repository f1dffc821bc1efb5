# For compose.yml. Beside a daemon on the same host, the target is 127.0.0.1:9555.
global:
  scrape_interval: 30s
  evaluation_interval: 30s

rule_files: [rules.yml]

# alerting:
#   alertmanagers:
#     - static_configs: [{targets: ["alertmanager.example:9093"]}]

scrape_configs:
  - job_name: streamda
    static_configs:
      - targets: ["streamda:9555"]
  - job_name: watch  # The rules take a job whose name starts with streamda for a daemon.
    dns_sd_configs:  # so that there is no target unless the profile `cameras` runs
      - {names: [watch], type: A, port: 9556}
