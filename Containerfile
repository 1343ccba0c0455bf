FROM docker.io/library/node:22-bookworm-slim AS build
WORKDIR /source
COPY . .
RUN npm ci && npm install --global --prefix /opt/metalman "./$(npm pack --silent)"

FROM docker.io/library/node:22-bookworm-slim
# For IPMI, --floating-ip, and disk images in formats that are slow or impossible to read without them.
RUN apt-get update \
  && apt-get install --yes --no-install-recommends \
    ca-certificates ipmitool iproute2 iputils-arping qemu-utils xz-utils zstd \
  && rm -rf /var/lib/apt/lists/*
COPY --from=build /opt/metalman /opt/metalman
ENV PATH=/opt/metalman/bin:$PATH METALMAN_CACHE_DIR=/var/cache/metalman
ENTRYPOINT ["metalman"]
CMD ["serve-pxe"]
