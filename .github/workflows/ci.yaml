# Tests every change. A tag such as v1.2.3 also publishes the images and the wheels, for amd64 and arm64.
name: CI

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  checks:
    runs-on: ubuntu-24.04
    container: python:3.11-bookworm
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
          generate-run-shell: false
          micromamba-binary-path: /usr/local/bin/micromamba
      - run: .ci/run

  # The tests on real Arm cores, and real times beside the peers. A shared runner is noisy, so no time can fail it.
  arm:
    runs-on: ubuntu-24.04-arm
    timeout-minutes: 60
    env:
      OPSERVE_ISAS: all
      TEST_TARGETS: neon/little neon neon-dotprod/little neon-dotprod neon-i8mm
      TEST_EXAMPLES: 60
    steps:
      - uses: actions/checkout@v4
      - uses: astral-sh/setup-uv@v6
        with:
          python-version: "3.11"
      - run: uv sync --locked --group dev
      # The checks job has the browser and the OpenCL drivers that these need.
      - run: uv run --no-sync pytest --ignore tests/opencl --ignore tests/console
      - run: uv pip install --no-deps -r benchmarks/requirements.txt
      - name: Race whole networks
        shell: bash
        run: |
          for threads in 1 4; do
            uv run --no-sync python -m benchmarks.arm --here "$threads" | tee --append "$GITHUB_STEP_SUMMARY"
          done
          uv run --no-sync opserve bench build/arm-networks/yolov8n_at_320.onnx

  # Each image is built as a release builds it, on amd64, and then run on a machine of its own architecture.
  build:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    strategy:
      matrix:
        architecture: [amd64, arm64]
    env:
      PLATFORM: linux/${{ matrix.architecture }}
    steps:
      - uses: actions/checkout@v4
      - uses: docker/setup-qemu-action@v3
      - uses: docker/setup-buildx-action@v3
      - run: docker buildx build --platform "$PLATFORM" --tag opserve:local --output type=docker,dest=image.tar .
      - uses: actions/upload-artifact@v4
        with:
          name: image-${{ matrix.architecture }}
          path: image.tar
          retention-days: 1

  # Each wheel is installed with no compiler's help on every Python that it is for, and must pass its self-test there.
  wheels:
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
        python: ["3.11", "3.12"]
        include:
          - { python: "3.11", suits: "3.11" }
          - { python: "3.12", suits: "3.12 3.13 3.14" }
    runs-on: ${{ matrix.runner }}
    container: python:${{ matrix.python }}-bookworm
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - uses: astral-sh/setup-uv@v6
      - run: scripts/wheel ${{ matrix.python }}
      - name: Install it outside the checkout
        working-directory: /tmp
        env:
          SUITS: ${{ matrix.suits }}
        run: |
          for python in $SUITS; do
            uvx --no-build --python "$python" --from "$GITHUB_WORKSPACE"/dist/*.whl opserve doctor
          done
      - uses: actions/upload-artifact@v4
        with:
          name: wheel-${{ matrix.runner }}-${{ matrix.python }}
          path: dist/*.whl

  conformance:
    needs: build
    strategy:
      matrix:
        include:
          - { architecture: amd64, runner: ubuntu-24.04 }
          - { architecture: arm64, runner: ubuntu-24.04-arm }
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v4
      - uses: astral-sh/setup-uv@v6
      - uses: actions/download-artifact@v4
        with:
          name: image-${{ matrix.architecture }}
      - run: docker load --input image.tar
      - name: Start the image
        run: |
          docker run --detach --name opserve --read-only --cap-drop ALL --publish 127.0.0.1:8000:8000 opserve:local
          curl --fail --retry 60 --retry-delay 1 --retry-all-errors http://127.0.0.1:8000/health/ready
          docker exec opserve opserve doctor
      - run: uv run --locked --group dev pytest tests/service/test_conformance.py
        env:
          TEST_URL: http://127.0.0.1:8000
          TEST_BACKENDS: cpu reference

  publish:
    if: github.ref_type == 'tag'
    needs: [checks, arm, conformance, wheels]
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    permissions:
      contents: write
      packages: write
    steps:
      - uses: actions/checkout@v4
      - uses: astral-sh/setup-uv@v6
      - name: Check that the tag is the project's version
        run: test "$GITHUB_REF_NAME" = "v$(uv version --short)"
      - uses: docker/setup-qemu-action@v3
      - uses: docker/setup-buildx-action@v3
      - uses: docker/login-action@v3
        with:
          registry: ghcr.io
          username: ${{ github.actor }}
          password: ${{ github.token }}
      - name: Push the images
        run: |
          image=ghcr.io/${GITHUB_REPOSITORY,,}:${GITHUB_REF_NAME#v}
          push=(docker buildx build --push --platform "linux/amd64,linux/arm64"
            --label "org.opencontainers.image.source=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY")
          "${push[@]}" --target server --tag "$image" .
          "${push[@]}" --target mesa --tag "$image-mesa" .
      - uses: actions/download-artifact@v4
        with:
          pattern: wheel-*
          merge-multiple: true
          path: dist
      - run: uv build --wheel --out-dir dist client
      - run: gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes dist/*.whl
        env:
          GH_TOKEN: ${{ github.token }}
