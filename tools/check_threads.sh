#!/usr/bin/env bash
# Runs the thread pool under ThreadSanitizer. Run it from the project's root.
set -euo pipefail

mkdir -p build
g++ -std=c++17 -O1 -g -Wall -Wextra -fsanitize=thread -pthread -I src/modulon \
    tests/device/thread_pool_check.cpp src/modulon/device/native/threads.cpp \
    -o build/thread_pool_check
TSAN_OPTIONS=halt_on_error=1 timeout 300 build/thread_pool_check
