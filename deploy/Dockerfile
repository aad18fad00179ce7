# Build from the top of the repository:  docker build -f deploy/Dockerfile -t farpool .
ARG BASE=debian:bookworm-slim
# Any image with /bin/micromamba and the CA certificates that it needs to reach conda-forge.
ARG MICROMAMBA=mambaorg/micromamba:2

FROM ${MICROMAMBA} AS micromamba

FROM ${BASE} AS build
COPY --from=micromamba /bin/micromamba /usr/local/bin/
COPY --from=micromamba /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
WORKDIR /src
# The toolchain and the packages have their own layers, which stay cached when the source changes.
COPY deploy/toolchain.sh deploy/
RUN deploy/toolchain.sh /opt/toolchain && micromamba clean --all --yes --quiet
ENV PATH=/opt/toolchain/bin:$PATH
COPY deploy/setup.sh deploy/
RUN deploy/setup.sh
COPY . .
RUN deploy/package.sh

FROM ${BASE}
# The UID is fixed, so that a volume keeps its owner from one image to the next. The run-time
# libraries are the package's dependencies, which dpkg-shlibdeps computes from the binaries.
RUN --mount=type=bind,from=build,source=/src/build-package,target=/mnt \
    useradd --uid 7477 --user-group --home-dir /var/lib/farpool-work --shell /usr/sbin/nologin farpool \
    && install -d -m 0700 -o farpool -g farpool /var/lib/farpool /var/lib/farpool-work \
    && mkdir /opt/farpool && ln -s /var/lib/farpool/keys /opt/farpool/keys \
    && apt-get update -qq \
    && DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends /mnt/farpool_*.deb \
    && apt-get clean && rm -rf /var/lib/apt/lists/*
COPY deploy/entrypoint.sh /usr/local/bin/farpool-entrypoint

# The socket serves the health check and `docker exec NAME farpool ...`, neither of which needs a token.
ENV FARPOOLD_STATE_DIR=/var/lib/farpool \
    FARPOOLD_LISTEN=tcp://0.0.0.0:7477,ipc:///var/lib/farpool/farpool.sock \
    FARPOOL_SERVER=ipc:///var/lib/farpool/farpool.sock
USER 7477:7477
# For `docker exec NAME cat keys/admin.token`. The entry point changes to the tasks' directory.
WORKDIR /opt/farpool
VOLUME /var/lib/farpool /var/lib/farpool-work
EXPOSE 7477
HEALTHCHECK --interval=10s --timeout=5s --start-period=30s CMD ["farpool", "ping"]
ENTRYPOINT ["farpool-entrypoint"]
