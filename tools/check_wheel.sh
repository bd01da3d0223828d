#!/usr/bin/env bash
# Installs the wheel of `make wheel` into an empty environment with no compiler on its path. There
# it runs the three jobs, the self-test and a part of the suite. It needs micromamba.
# Usage, from the project's root: tools/check_wheel.sh PYTHON_VERSION [PYTEST_ARGUMENTS]
set -euo pipefail

version=${1:?name a version of Python, such as 3.11}
root=$PWD
wheel=$(ls "$root"/dist/*manylinux*_"$(uname -m)".whl)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
unset PYTHONPATH CC CXX MODULON_REQUIRE

micromamba create --quiet --yes --prefix "$scratch/python" --no-pyc \
    --override-channels --channel conda-forge "python=$version"
"$scratch/python/bin/python" -m venv "$scratch/user"
for tool in bash cat cmp cp dirname mktemp rm sh wc; do
    ln -s "$(type -P "$tool")" "$scratch/user/bin/"
done
as_user() { env PATH="$scratch/user/bin" "$@"; }

cd "$scratch"
for compiler in cc gcc g++ c++ clang clang++; do
    if as_user bash -c "command -v $compiler"; then
        echo "a compiler is on the path" >&2
        exit 1
    fi
done
echo "$(as_user python --version): cc, gcc, g++, c++, clang and clang++ are not found"
as_user pip install --quiet --only-binary :all: "$wheel"
ls user/lib/python"$version"/site-packages/modulon/{py.typed,_native.abi3.so} >/dev/null
as_user bash "$root/examples/demo.sh" | grep '^kernel: .* on cpu'
as_user modulon selftest --device cpu | tail -n 1

# These are the tests that depend most on Python's version, of the binding, processes, files and
# the command line, and each job's known answers and fuzzed parsers.
cd "$root"
tests=(tests/{cli,device,io,parallel} tests/test_{bad_arguments,public_surface}.py)
mapfile -t -O ${#tests[@]} tests < <(find tests -name test_vectors.py -o -name test_fuzz.py)
as_user pip install --quiet --only-binary :all: cryptography hypothesis pytest{,-timeout,-xdist}
widest=$(as_user python -c 'from modulon.device import cpu; print(cpu.isa_caps()[-1])')
as_user MODULON_TEST_DEVICES="cpu-$widest" python -m pytest -q "${tests[@]}" "${@:2}"
