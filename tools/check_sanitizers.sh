#!/usr/bin/env bash
# Runs the CPU kernels' tests under AddressSanitizer and UndefinedBehaviorSanitizer. Run it from the
# project's root, with the test environment's python first on PATH. Arguments go to pytest.
set -euo pipefail

site=$PWD/build/sanitized-site
flags="-fsanitize=address,undefined -fno-sanitize-recover=all -O1 -g1"
python -m pip install --quiet --upgrade --no-deps --target "$site" . \
    -Cbuild-dir=build/sanitized -Ccmake.build-type=None -Ccmake.define.CMAKE_CXX_FLAGS="$flags"
nm --dynamic "$site"/modulon/_native*.so | grep -c __asan_report >/dev/null

# Python itself is not instrumented, so the runtimes must be loaded first, and its leaks ignored.
LD_PRELOAD="$(g++ -print-file-name=libasan.so) $(g++ -print-file-name=libstdc++.so)" \
    ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 PYTHONMALLOC=malloc \
    PYTHONPATH=$site MODULON_TEST_DEVICES=cpu python -m pytest -q --capture=sys -k cpu- "$@"
