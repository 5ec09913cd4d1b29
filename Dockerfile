# The base image is small, as CUDA's libraries come with the extra `cuda12`.
ARG CUDA_IMAGE=nvidia/cuda:12.8.1-base-ubuntu24.04
FROM ${CUDA_IMAGE}

# Ubuntu drops superseded versions, so a pinned one would soon fail to install.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends python3 python3-venv \
    && rm -rf /var/lib/apt/lists/*

# `cuda12,ray` makes an image for a Ray cluster.
ARG EXTRAS=cuda12
RUN --mount=type=bind,target=/src \
    python3 -m venv /opt/gpu-ikl \
    && /opt/gpu-ikl/bin/pip install --no-cache-dir "/src[${EXTRAS}]"

# Any user may write the caches of compiled kernels, so that `docker run --user` works.
RUN useradd --uid 10001 --create-home gpu-ikl \
    && install --directory --mode 1777 /cache \
    && install --directory --owner gpu-ikl /data
ENV PATH=/opt/gpu-ikl/bin:${PATH} \
    NUMBA_CACHE_DIR=/cache/numba \
    CUPY_CACHE_DIR=/cache/cupy \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility,video

USER 10001
WORKDIR /data
ENTRYPOINT ["gpu-ikl"]
CMD ["--help"]
