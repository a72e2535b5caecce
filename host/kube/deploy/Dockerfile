# From the top of the checkout: docker build --file host/kube/deploy/Dockerfile --tag loomyard:0.1.0 .
FROM rust:1-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo install --locked --path host/loomyard --root /installed

FROM debian:bookworm-slim
COPY --from=build /installed/bin/loomyard /usr/local/bin/
USER 65532
ENTRYPOINT ["loomyard"]
