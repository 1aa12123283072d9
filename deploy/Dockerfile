# Not built in CI. From the repository's root: docker build -f deploy/Dockerfile -t skillway .
#
# Build your own image on this one, with the skills and with what your servers need, such as Node.

FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --locked --profile dist --bin skillway

FROM debian:bookworm-slim
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates git tini \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --create-home skillway
COPY --from=build /source/target/dist/skillway /usr/local/bin/
USER 10001
ENV SKILLWAY_HOME=/home/skillway SKILLWAY_CONFIG=/etc/skillway/config.toml
EXPOSE 7433
# tini reaps what a server's launcher leaves behind.
ENTRYPOINT ["tini", "--", "skillway"]
CMD ["serve", "--listen", "0.0.0.0:7433", "--log-format", "json"]
