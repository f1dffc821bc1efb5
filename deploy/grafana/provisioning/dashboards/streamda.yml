apiVersion: 1
providers:
  - name: streamda
    type: file
    options:
      path: /etc/grafana/dashboards
