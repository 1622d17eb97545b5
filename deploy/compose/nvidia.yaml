# An NVIDIA GPU. The host needs NVIDIA's Container Toolkit, which mounts the driver.
services:
  opserve:
    deploy:
      resources:
        reservations:
          devices:
            - driver: nvidia
              count: 1
              capabilities: [gpu, compute, utility]
