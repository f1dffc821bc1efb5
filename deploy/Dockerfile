# Build from the repository's root:
#   docker build -f deploy/Dockerfile -t streamda [--target TARGET] .
#
#   serve   the daemon, and the default
#   train   the daemon with torch, for the CPU
#   tools   the daemon with the library that reads Parquet files
#   watch   `streamda watch`
#   start   `streamda start`
#
# Each runs as user 10001. Give a daemon STREAMDA_KEYS or STREAMDA_INSECURE=true, mount
# /etc/streamda/source.sda and a volume at /var/lib/streamda, and publish port 5555 but not 9555.
# Pass --stop-timeout 120, so that a stop has time to save.

FROM python:3.11-slim-bookworm AS base
ENV PATH=/opt/streamda/bin:$PATH

FROM base AS build
ENV PIP_NO_CACHE_DIR=1
RUN python -m venv /opt/streamda
COPY pyproject.toml README.md /src/
COPY deploy/requirements.py /src/deploy/
RUN python /src/deploy/requirements.py dask >/src/wanted && pip install -r /src/wanted
COPY streamda /src/streamda
RUN pip install --no-deps /src

FROM build AS build-train
# PyPI's torch for Linux brings several gigabytes of CUDA, which these images go without.
RUN pip install --index-url https://download.pytorch.org/whl/cpu torch \
    && python /src/deploy/requirements.py train >/src/wanted && pip install -r /src/wanted

FROM build AS build-watch
RUN python /src/deploy/requirements.py watch >/src/wanted && pip install -r /src/wanted

FROM build AS build-tools
RUN pip install /src

FROM build AS build-manual
COPY docs /src/docs
COPY deploy/manual.py /src/deploy/
RUN python /src/deploy/manual.py /manual

# For compose.yml. This Prometheus serves the runbook that the alerts link to.
FROM prom/prometheus:v3.5.0 AS prometheus
COPY --from=build-manual /manual /usr/share/streamda/manual

FROM base AS runtime
RUN groupadd --gid 10001 streamda \
    && useradd --uid 10001 --gid 10001 --no-create-home --shell /usr/sbin/nologin streamda \
    && install -d -o 10001 -g 10001 -m 700 \
        /var/lib/streamda /var/lib/streamda-start /var/lib/streamda-watch
USER 10001:10001
ENTRYPOINT ["streamda"]

FROM runtime AS daemon
# The daemon refuses to listen on this address until it is given --keys or --insecure.
ENV STREAMDA_BIND=tcp://0.0.0.0:5555 \
    STREAMDA_METRICS=0.0.0.0:9555 \
    STREAMDA_STATE=/var/lib/streamda \
    STREAMDA_LOG_FORMAT=json
VOLUME /var/lib/streamda
EXPOSE 5555 9555
HEALTHCHECK --start-period=5m --timeout=10s CMD ["python", "-c", "import http.client, sys; web = http.client.HTTPConnection('127.0.0.1:9555'); web.request('GET', '/readyz'); sys.exit(web.getresponse().status != 200)"]
CMD ["serve", "/etc/streamda/source.sda"]

FROM daemon AS train
COPY --from=build-train /opt/streamda /opt/streamda

# The page listens only on loopback, so run this image with --network host.
FROM runtime AS start
COPY --from=build-watch /opt/streamda /opt/streamda
VOLUME /var/lib/streamda-start
CMD ["start", "/var/lib/streamda-start", "--port", "9557", "--no-browser"]

FROM runtime AS watch
COPY --from=build-watch /opt/streamda /opt/streamda
ENV STREAMDA_CACHE=/tmp/cache STREAMDA_LOG_FORMAT=json
CMD ["watch", "/etc/streamda/watch/cameras.toml"]

FROM daemon AS tools
COPY --from=build-tools /opt/streamda /opt/streamda

FROM daemon AS serve
COPY --from=build /opt/streamda /opt/streamda
