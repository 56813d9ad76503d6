# Keep both on one Debian release: the sink needs a C library as new as the one it was built with.
ARG BUILD_IMAGE=rust:1-slim-trixie
ARG RUNTIME_IMAGE=gcr.io/distroless/cc-debian13:nonroot

FROM ${BUILD_IMAGE} AS build
ENV CARGO_PROFILE_RELEASE_STRIP=true
WORKDIR /build
{{docker_copy}}# The dependencies get a layer of their own, which a change to the sink leaves cached.
COPY Cargo.* ./
RUN mkdir src && touch src/lib.rs && cargo build --release
COPY src src
RUN touch src/lib.rs && cargo build --release

FROM ${RUNTIME_IMAGE}
COPY --from=build /build/target/release/{{name}} /sink
# With one heap for each thread, the sink would keep several batches' worth of memory.
ENV MALLOC_ARENA_MAX=1
USER 65532:65532
ENTRYPOINT ["/sink"]
