# Build from the repository's root:  docker build -f docker/Dockerfile --target sim -t vx-sim .
#
# The base's glibc must be at least the board's, since the board's libraries load into it.
ARG BASE=debian:13-slim

FROM ${BASE} AS python
# Debian keeps only a package's newest version, so a pinned one would soon not install.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates libstdc++6 python3 \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home --uid 1000 vx \
    && install -d -m 1777 /var/cache/vx
ENV PATH=/opt/vx/bin:$PATH XDG_CACHE_HOME=/var/cache

FROM python AS build
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install -y --no-install-recommends gcc libc6-dev python3-dev python3-venv \
    && rm -rf /var/lib/apt/lists/* \
    && python3 -m venv /opt/vx
COPY . /src
# Optional dependencies, as pip writes them: "[litert,onnx]".
ARG EXTRAS=""
RUN pip install --no-cache-dir "/src${EXTRAS}"

# The simulator alone, for CI on amd64 and arm64.
FROM python AS sim
COPY --from=build /opt/vx /opt/vx
USER 1000
WORKDIR /home/vx
CMD ["vx", "doctor"]

# For a board, on arm64. It holds no vendor library: run-on-board mounts the board's own.
FROM sim AS board
ENV VX_BACKEND=driver VIVANTE_SDK_DIR=/opt/vendor LD_LIBRARY_PATH=/opt/vendor/lib

# The vendor's driver on its emulator, on amd64. The SDK is proprietary: do not publish this image.
# Last, since Docker's legacy builder runs every stage on the way to its target.
FROM sim AS emulator
ARG SDK=6.54.0
# Apart from /var/cache/vx, which a volume would hide.
ENV VX_BACKEND=driver VIVANTE_SDK_DIR=/opt/sdk/vx/sdk/${SDK}
USER 0
RUN XDG_CACHE_HOME=/opt/sdk vx sdk install --version "${SDK}"
USER 1000
