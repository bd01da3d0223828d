#!/usr/bin/env bash
# Runs the self-test's GPU kernels under Oclgrind, which finds data races and accesses out of bounds.
# Arguments are the self-test's topics.
set -euo pipefail

topics=${*:-$(python -c 'from modulon import selftest; print(*selftest.TOPICS)')}
log=$(mktemp)
trap 'cat "$log"; rm -f "$log"' EXIT
export PYOPENCL_NO_CACHE=1 # Oclgrind cannot load a cached kernel
for topic in $topics; do
    # Oclgrind lacks some of the instructions that an optimiser writes. The hashes need none of
    # those, and are too slow without it.
    options="-cl-opt-disable -Dalways_inline=noinline"
    case $topic in hashes | merkle) options=-w ;; esac
    printf '%s: ' "$topic"
    oclgrind --build-options "$options" --data-races --max-errors 5 --log "$log" \
        --local-mem-size 65536 --global-mem-size 1073741824 \
        python -m modulon selftest --device opencl "$topic" | tail -n 1
    [ ! -s "$log" ] # its exit status says nothing of what it found
done
