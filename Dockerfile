# An image of one example: docker build --build-arg EXAMPLE=log -t example-log:dev .
# Keep both on one Debian release: the sink needs a C library as new as the one it was built with.
ARG BUILD_IMAGE=rust:1-slim-trixie
ARG RUNTIME_IMAGE=gcr.io/distroless/cc-debian13:nonroot

# The workspace with its code left out, which changes only when a manifest does.
FROM ${BUILD_IMAGE} AS skeleton
WORKDIR /build
COPY . .
RUN find . -type f ! -name 'Cargo.*' ! -name lib.rs ! -name main.rs ! -name build.rs \
        ! -path '*/src/bin/*' ! -path '*/benches/*.rs' -delete \
    && find . -type d -empty -delete \
    && echo 'fn main() {}' >/tmp/main.rs && find . -name '*.rs' -exec cp /tmp/main.rs {} \; \
    && echo '//! Empty.' >/tmp/lib.rs && find . -name lib.rs -exec cp /tmp/lib.rs {} \;

FROM ${BUILD_IMAGE} AS build
ARG EXAMPLE=log
# An example with a workspace of its own builds into the same folder.
ENV CARGO_TARGET_DIR=/build/target CARGO_PROFILE_RELEASE_STRIP=true
WORKDIR /build
COPY --from=skeleton /build .
RUN cargo build --locked --release --manifest-path "examples/${EXAMPLE}/Cargo.toml"
COPY . .
# Cargo goes by time, and the real sources are older than the skeleton's build.
RUN find . -path ./target -prune -o -name '*.rs' -exec touch {} + \
    && cargo build --locked --release --manifest-path "examples/${EXAMPLE}/Cargo.toml" \
    && cp "target/release/example-${EXAMPLE}" /sink

FROM ${RUNTIME_IMAGE}
COPY --from=build /sink /sink
# With one heap for each thread, the sink would keep several batches' worth of memory.
ENV MALLOC_ARENA_MAX=1
# A number, which Kubernetes can check against runAsNonRoot.
USER 65532:65532
# With no shell around it, the sink is PID 1 and gets the pod's SIGTERM.
ENTRYPOINT ["/sink"]
