#!/usr/bin/env bash
# On x86-64, runs the self-test of the wheel of `tools/build_wheel.sh aarch64` under qemu, with an
# Arm build of Python. It needs micromamba, qemu-user and libc6-arm64-cross.
# Run it from the project's root. Arguments are the self-test's topics.
set -euo pipefail

wheel=$(ls dist/*manylinux*_aarch64.whl)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
unset PYTHONPATH

CONDA_OVERRIDE_GLIBC=2.28 micromamba create --quiet --yes --prefix "$scratch" --no-pyc \
    --platform linux-aarch64 --override-channels --channel conda-forge python=3.11
python3 -m pip install --quiet --no-compile --only-binary :all: --python-version 3.11 \
    --platform manylinux_2_28_aarch64 --platform manylinux2014_aarch64 \
    --target "$scratch/packages" "$wheel"
PYTHONPATH=$scratch/packages qemu-aarch64 -L /usr/aarch64-linux-gnu \
    "$scratch/bin/python3.11" -m modulon selftest --device cpu "$@"
