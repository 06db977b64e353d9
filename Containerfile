ARG BUILDER=debian:12
# For the fleet's sender. Its C library must be no older than the builder's.
ARG FLEET_BASE=debian:12-slim

FROM ${BUILDER} AS build
COPY . /source
RUN CUWARDEN_CMAKE=-DCUWARDEN_TESTS=OFF /source/scripts/build &&\
    cmake --install /source/build --strip --prefix /installed/usr &&\
    mv /installed/usr/bin/cuwarden-fleet /

# `--target fleet` adds what `cuwarden fleet` needs.
FROM ${FLEET_BASE} AS fleet
RUN apt-get update &&\
    apt-get install -y --no-install-recommends libpq5 &&\
    rm -rf /var/lib/apt/lists/*
COPY --from=build /installed /
COPY --from=build /cuwarden-fleet /usr/bin/
USER 60917:60917
ENTRYPOINT ["cuwarden"]

# The agent's container image comes last, so that it is the default.
FROM scratch
COPY --from=build /installed /
ENV PATH=/usr/bin
ENTRYPOINT ["cuwarden"]
