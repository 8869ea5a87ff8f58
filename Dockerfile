# layac serve on the CPU. See docs/deploy.md.
FROM debian:12-slim AS build
RUN apt-get update && apt-get install -y --no-install-recommends make
WORKDIR /source
COPY tools/setup.sh tools/
RUN tools/setup.sh build
COPY . .
RUN make install PREFIX=/opt/layac CMAKE_FLAGS=-DLAYAC_CUDA=OFF

FROM debian:12-slim
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates curl libcurl4 libmicrohttpd12 libzstd1 zlib1g \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --create-home --home-dir /data layac
COPY --from=build /opt/layac/bin/layac /usr/local/bin/layac
COPY --from=build /opt/layac/share/layac /usr/local/share/layac
USER 10001
ENV HOME=/data LAYA_HOST=0.0.0.0 LAYA_PORT=8000
VOLUME /data
EXPOSE 8000
HEALTHCHECK --start-period=10m CMD curl -fsS -o /dev/null "http://127.0.0.1:$LAYA_PORT/ready" || exit 1
ENTRYPOINT ["layac"]
CMD ["serve"]
