# One daemon with Prometheus and Grafana. docs/deployment.md says how to prepare /etc/streamda,
# and the variable SITE_FOLDER names another folder in its place.
name: streamda

x-confined: &confined
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging: {driver: local}  # unlike the default driver, it rotates

services:
  streamda:
    <<: *confined
    build:
      context: ..
      dockerfile: deploy/Dockerfile
      target: ${IMAGE_TARGET:-serve}  # or train, with torch
    environment:
      STREAMDA_KEYS: /etc/streamda/keys
      STREAMDA_MAX_STREAMS: "2000"
    ports: ["5555:5555"]
    volumes:
      - ${SITE_FOLDER:-/etc/streamda}:/etc/streamda:ro
      - state:/var/lib/streamda
    read_only: true
    tmpfs: [/tmp]
    init: true
    mem_limit: 5g
    stop_grace_period: 2m  # a stop first saves every changed stream

  watch:
    <<: *confined
    profiles: [cameras]
    build: {context: .., dockerfile: deploy/Dockerfile, target: watch}
    env_file:  # the passwords that cameras.toml names
      - path: ${SITE_FOLDER:-/etc/streamda}/watch/passwords.env
        required: false
        format: raw  # or a $ in a password would start a variable; it needs Compose 2.30
    environment:
      STREAMDA_TO: tcp://streamda:5555
      STREAMDA_KEY: /etc/streamda/watch/watch.key_secret
      STREAMDA_SERVER_KEY: /etc/streamda/watch/daemon.key
      STREAMDA_WATCH_METRICS: 0.0.0.0:9556  # for Prometheus; the port is not published
      STREAMDA_CACHE: /var/lib/streamda-watch/.cache  # It remembers the cameras' resolutions.
    volumes:
      - ${SITE_FOLDER:-/etc/streamda}/watch:/etc/streamda/watch:ro
      - crops:/var/lib/streamda-watch
    read_only: true
    tmpfs: [/tmp]
    init: true
    mem_limit: 3g

  prometheus:
    <<: *confined
    build: {context: .., dockerfile: deploy/Dockerfile, target: prometheus}
    command:
      - --config.file=/etc/prometheus/prometheus.yml
      - --storage.tsdb.path=/prometheus
      - --web.user-assets=/usr/share/streamda/manual
      - --web.external-url=${PROMETHEUS_URL:-http://127.0.0.1:9090}  # The alerts' links begin so.
      - --web.route-prefix=/  # where Grafana asks, even if that URL has a path
    ports: ["127.0.0.1:9090:9090"]
    volumes:
      - ./prometheus:/etc/prometheus:ro
      - prometheus:/prometheus

  grafana:
    <<: *confined
    image: grafana/grafana:12.1.0
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?set it to a password for the user admin}
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/fleet.json
      GF_FEATURE_TOGGLES_ENABLE: prometheusSpecialCharsInLabelValues  # quotes in a camera's name
      GF_ANALYTICS_REPORTING_ENABLED: "false"
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./grafana/provisioning:/etc/grafana/provisioning:ro
      - ./grafana/dashboards:/etc/grafana/dashboards:ro
      - grafana:/var/lib/grafana

volumes:
  state:
  crops:
  prometheus:
  grafana:
