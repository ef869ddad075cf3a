FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/src/target \
    cargo build --release --locked && cp target/release/kubechore /kubechore

# glibc and CA certificates, with no shell or package manager. The time zones are in the binary.
FROM gcr.io/distroless/cc-debian12:nonroot
COPY --from=build /kubechore /usr/local/bin/kubechore
# A number, so that the kubelet can check runAsNonRoot.
USER 65532:65532
ENTRYPOINT ["/usr/local/bin/kubechore"]
CMD ["serve"]
