# From the repository's root: docker build -f deploy/Dockerfile -t lakeside:0.1.0 .

FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY Cargo.toml Cargo.lock build.rs ./
COPY benches benches
COPY proto proto
COPY src src
# The demo embeds these tables.
COPY tests/fixtures tests/fixtures
RUN cargo build --release --locked

FROM debian:bookworm-slim
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/ca-certificates.crt
COPY --from=build /source/target/release/lakeside /usr/local/bin/lakeside
USER 10001:10001
EXPOSE 50051
HEALTHCHECK --interval=10s --timeout=6s CMD ["lakeside", "health"]
ENTRYPOINT ["lakeside"]
CMD ["serve", "--config", "/etc/lakeside/lakeside.toml"]
