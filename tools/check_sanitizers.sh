#!/usr/bin/env bash
# Runs the CPU kernels' tests and the fuzz tests under AddressSanitizer and
# UndefinedBehaviorSanitizer. Run it from the project's root, with the test environment's python
# first on PATH. Arguments go to pytest.
set -euo pipefail

site=$PWD/build/sanitized-site
flags="-fsanitize=address,undefined -fno-sanitize-recover=all -O1 -g1"
# Inlining everything makes instrumented functions so long that they take minutes to compile.
flags+=" -Dalways_inline=unused -fno-inline-functions-called-once"
python -m pip install --quiet --upgrade --no-deps --target "$site" . \
    -Cbuild-dir=build/sanitized -Ccmake.build-type=None -Ccmake.define.CMAKE_CXX_FLAGS="$flags"
nm --dynamic "$site"/modulon/_native*.so | grep -c __asan_report >/dev/null

# A test of a CPU kernel has its instruction set in its name, as in cpu-avx2. A fuzz test either
# uses Hypothesis, which marks it, or has one of the other two words in its name or its file's.
tests="cpu- or hypothesis or fuzz or damaged"

# Python itself is not instrumented, so the runtimes must be loaded first, and its leaks ignored.
# Recording where each of its objects was allocated is slow: set malloc_context_size=30 in
# ASAN_OPTIONS to see that in a report.
options=detect_leaks=0:allocator_may_return_null=1:malloc_context_size=0:${ASAN_OPTIONS:-}
LD_PRELOAD="$(g++ -print-file-name=libasan.so) $(g++ -print-file-name=libstdc++.so)" \
    ASAN_OPTIONS=$options PYTHONMALLOC=malloc PYTHONPATH=$site MODULON_TEST_DEVICES=cpu \
    python -m pytest -q --capture=sys -k "$tests" "$@"
