ARG BUILDER=debian:12
FROM ${BUILDER} AS build
COPY . /source
RUN CUWARDEN_CMAKE=-DCUWARDEN_TESTS=OFF /source/scripts/build &&\
    cmake --install /source/build --strip --prefix /installed/usr

FROM scratch
COPY --from=build /installed /
ENV PATH=/usr/bin
ENTRYPOINT ["cuwarden"]
