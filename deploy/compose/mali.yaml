# A Mali GPU through its vendor's driver, as on Rockchip's kernels. The library must match the kernel, so it is the host's.
services:
  opserve:
    devices:
      - /dev/mali0
    group_add:
      - ${GPU_GROUP:?set it to the output of stat -c %g /dev/mali0}
    volumes:
      - type: bind
        source: ${LIBMALI:-/usr/lib/aarch64-linux-gnu/libmali.so.1}
        target: /usr/lib/libmali.so.1
        read_only: true
        bind:
          create_host_path: false
