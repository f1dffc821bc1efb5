# From the repository's root:
#   docker build -f deploy/Dockerfile -t streamda .                        without torch
#   docker build -f deploy/Dockerfile -t streamda-train --target train .   with it, for the CPU
#   docker build -f deploy/Dockerfile -t streamda-watch --target watch .   for `streamda watch`
#   docker build -f deploy/Dockerfile -t streamda-tools --target tools .   for Parquet files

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

FROM base AS runtime
RUN groupadd --gid 10001 streamda \
    && useradd --uid 10001 --gid 10001 --no-create-home --shell /usr/sbin/nologin streamda \
    && install -d -o 10001 -g 10001 -m 700 /var/lib/streamda /var/lib/streamda-watch
# The daemon refuses to listen on this address until it is given --keys or --insecure.
ENV STREAMDA_BIND=tcp://0.0.0.0:5555 \
    STREAMDA_METRICS=0.0.0.0:9555 \
    STREAMDA_STATE=/var/lib/streamda \
    STREAMDA_LOG_FORMAT=json
USER 10001:10001
VOLUME /var/lib/streamda
EXPOSE 5555 9555
HEALTHCHECK --start-period=5m --timeout=10s CMD ["python", "-c", "import http.client, sys; web = http.client.HTTPConnection('127.0.0.1:9555'); web.request('GET', '/readyz'); sys.exit(web.getresponse().status != 200)"]
ENTRYPOINT ["streamda"]
CMD ["serve", "/etc/streamda/source.sda"]

FROM runtime AS train
COPY --from=build-train /opt/streamda /opt/streamda

FROM runtime AS watch
COPY --from=build-watch /opt/streamda /opt/streamda
ENV STREAMDA_CACHE=/tmp/cache
HEALTHCHECK NONE
CMD ["watch", "/etc/streamda/watch/cameras.toml"]

FROM runtime AS tools
COPY --from=build-tools /opt/streamda /opt/streamda

FROM runtime AS serve
COPY --from=build /opt/streamda /opt/streamda
