# A GPU through Mesa's open drivers.
services:
  opserve:
    image: opserve:local-mesa
    build:
      target: mesa
    devices:
      - /dev/dri
    group_add:
      - ${GPU_GROUP:?set it to the output of stat -c %g /dev/dri/renderD128}
