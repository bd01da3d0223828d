#!/usr/bin/env bash
# Runs the self-test's GPU kernels under Oclgrind, which finds data races and accesses out of bounds.
# Arguments are the self-test's topics.
set -euo pipefail

check_topic() {
    local log options result status=0
    log=$(mktemp)
    # Oclgrind lacks some of the instructions that an optimiser writes. The hashes need none of
    # those, and are too slow without it.
    options="-cl-opt-disable -Dalways_inline=noinline"
    case $1 in hashes | merkle) options=-w ;; esac
    result=$(oclgrind --build-options "$options" --data-races --max-errors 5 --log "$log" \
        --local-mem-size 65536 --global-mem-size 1073741824 \
        python -m modulon selftest --device opencl "$1") || status=1
    echo "$1: ${result##*$'\n'}"
    [ ! -s "$log" ] || status=1 # Oclgrind's exit status says nothing of what it found
    cat "$log"
    rm "$log"
    return $status
}
export -f check_topic

topics=${*:-$(python -c 'from modulon import selftest; print(*selftest.TOPICS)')}
export PYOPENCL_NO_CACHE=1 # Oclgrind cannot load a cached kernel
# Its search for races uses one core, so the topics run side by side.
xargs -n 1 -P "$(nproc)" bash -c 'check_topic "$1"' bash <<<"$topics"
