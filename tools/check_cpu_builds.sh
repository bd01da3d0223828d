#!/usr/bin/env bash
# Checks the CPU kernels that this processor cannot vouch for. Run it from the project's root, with
# the test environment's python first on PATH. It needs CMake, and on x86-64 also qemu-user and
# g++-aarch64-linux-gnu. Arguments go to pytest.
set -euo pipefail

build_runner() {
    cmake -S . -B "$@" -DMODULON_RUNNER=ON -DCMAKE_BUILD_TYPE=Release >/dev/null
    cmake --build "$1" --parallel "$(nproc)" >/dev/null
}

# A kernel object may export its table and no other code. One that catches an exception also has the
# address of the C++ runtime's handler, which is the same for every instruction set.
check_symbols() {
    local objects leaks
    objects=$(find "$1" -name '*.o' -not -path '*/runner.dir/*' -not -path '*/CompilerId*')
    [ -n "$objects" ]
    leaks=$("$2" --demangle --defined-only --extern-only --print-file-name $objects |
        grep -Ev '/(\w+)\.dir/.* modulon::\1$| DW\.ref\.__gxx_personality_v0$' || true)
    if [ -n "$leaks" ]; then
        printf 'symbols that the linker could merge across instruction sets:\n%s\n' "$leaks"
        return 1
    fi
}

build_runner build/runner-native
check_symbols build/runner-native nm

if [ "$(uname -m)" = x86_64 ]; then
    build_runner build/runner-arm -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR=aarch64 \
        -DCMAKE_CXX_COMPILER=aarch64-linux-gnu-g++ -DCMAKE_EXE_LINKER_FLAGS=-static
    check_symbols build/runner-arm aarch64-linux-gnu-nm
    python -m pytest -q --emulate="qemu-aarch64 build/runner-arm/runner" "$@"

    # Dispatch on processors without AVX and without AVX-512. Neither has VAES, which qemu 7.2
    # computes wrongly. NumPy stays outside the emulator: its BLAS may be set to the real processor.
    # So the extension is only loaded there, with one launch, and the runner does the self-test.
    launch='from modulon.device import cpu
copy = bytearray(64)
cpu.launch("memory.copy", 64, target=copy, source=b"x" * 64, grain=16)
assert copy == b"x" * 64
print(cpu.device().description)'
    for model in Nehalem Haswell; do
        {
            qemu-x86_64 -cpu "$model" "$(command -v python)" -c "$launch"
            MODULON_THREADS=1 PYTHONPATH=tests python -m emulation \
                "qemu-x86_64 -cpu $model build/runner-native/runner" | tail -n 1
        } 2> >(grep -v "TCG doesn't support" >&2)
    done
fi
