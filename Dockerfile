# docker buildx build --platform linux/amd64,linux/arm64 [--target server|mesa|wheel] .
#
# Compilers run on the builder's own architecture; only the last stages' `apt-get install` is emulated.
# Behind a proxy with a private certificate authority, add --secret id=ca,src=BUNDLE.pem.

# Debian's archive keeps only the newest version of a package, so a pinned one would soon be gone.
# hadolint global ignore=DL3008

ARG BASE=debian:bookworm-slim
# The same Debian release as BASE, so that both have the same Python.
ARG BUILD_BASE=$BASE


FROM --platform=$BUILDPLATFORM $BUILD_BASE AS build
ARG TARGETARCH
WORKDIR /src
COPY deploy/image/install-toolchain deploy/image/
RUN --mount=type=secret,id=ca deploy/image/install-toolchain
COPY . .
RUN --mount=type=secret,id=ca deploy/image/compile


FROM scratch AS wheel
COPY --from=build /out/wheel /


FROM $BASE AS runtime
# NVIDIA's and Mali's drivers come from the host, without the files that name them. The loader skips one that is absent.
# Rockchip's builds of Mali's are linked to libdrm, and many also to Wayland's or X11's libraries.
RUN apt-get update -qq \
    && DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends \
        ocl-icd-libopencl1 python3 \
        libdrm2 libwayland-client0 libwayland-server0 libx11-6 libx11-xcb1 libxcb-dri2-0 libxcb-dri3-0 > /dev/null \
    && rm -rf /var/lib/apt/lists/* /var/cache/apt/* \
    && mkdir -p /etc/OpenCL/vendors \
    && echo libnvidia-opencl.so.1 > /etc/OpenCL/vendors/nvidia.icd \
    && echo libmali.so.1 > /etc/OpenCL/vendors/mali.icd \
    && useradd --uid 65532 --user-group --no-log-init --home-dir /var/cache/opserve --shell /usr/sbin/nologin opserve \
    && install -d -o opserve -g opserve /var/cache/opserve
COPY --from=build /out/site /opt/opserve
COPY deploy/image/healthcheck.py /opt/
# Drivers keep their caches under the home folder, so one writable mount serves them and opserve.
ENV PATH=/opt/opserve/bin:$PATH \
    PYTHONPATH=/opt/opserve \
    HOME=/var/cache/opserve \
    OPSERVE_CACHE_DIR=/var/cache/opserve/programs \
    OPSERVE_HOST=0.0.0.0
# A number, so that Kubernetes can tell that it is not root.
USER 65532:65532
EXPOSE 8000
HEALTHCHECK --interval=30s --timeout=10s --start-period=60s CMD ["python3", "-I", "/opt/healthcheck.py"]
ENTRYPOINT ["opserve"]
CMD ["serve"]


FROM runtime AS mesa
USER 0
# Debian 12's Mesa has no OpenCL for V3D, radeonsi or the Mali-G610. Only it and what it needs come from Debian 13.
COPY deploy/image/mesa.sources /etc/apt/sources.list.d/
RUN apt-get update -qq \
    && DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends \
        --target-release trixie-backports mesa-opencl-icd > /dev/null \
    && rm -rf /var/lib/apt/lists/* /var/cache/apt/*
# Rusticl hides every device whose driver is not named here.
ENV RUSTICL_ENABLE=panfrost,v3d,iris,radeonsi
USER 65532:65532


# Last, so that it is the default.
FROM runtime AS server
