#!/usr/bin/env bash
# Runs the self-test's GPU kernels under Oclgrind, which finds data races and accesses out of bounds.
# Arguments are the self-test's topics.
set -euo pipefail

log=$(mktemp)
trap 'rm -f "$log"' EXIT
# Oclgrind lacks some of the instructions that an optimiser writes, and cannot load cached kernels.
PYOPENCL_NO_CACHE=1 oclgrind --build-options "-cl-opt-disable -Dalways_inline=noinline" \
    --data-races --max-errors 5 --local-mem-size 65536 --global-mem-size 1073741824 \
    --log "$log" python -m modulon selftest --device opencl "$@" | tail -n 1
if [ -s "$log" ]; then # Oclgrind's exit status says nothing of what it found
    cat "$log"
    exit 1
fi
