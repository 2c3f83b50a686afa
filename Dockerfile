# An image for Ray nodes with NVIDIA GPUs. It has not been built or run by this project.
# torch's wheel brings CUDA, so the host needs only its driver and the container toolkit.
FROM python:3.12-slim

# Triton compiles a small launcher in C, and KubeRay's health probes call wget.
RUN apt-get update \
    && apt-get install -y --no-install-recommends gcc libc6-dev wget \
    && rm -rf /var/lib/apt/lists/*

WORKDIR /opt/actionreel
COPY . .
RUN pip install --no-cache-dir ".[find,s3]"

ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility
CMD ["actionreel", "--help"]
