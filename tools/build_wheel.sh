#!/usr/bin/env bash
# Builds the sdist, and from it one abi3 manylinux wheel, into dist/. It needs micromamba.
# Usage, from the project's root: tools/build_wheel.sh [aarch64]. The argument cross-compiles.
set -euo pipefail

architecture=${1:-$(uname -m)}
case $(uname -m)-$architecture in
x86_64-x86_64) toolchain=(gxx_impl_linux-64=12.2 sysroot_linux-64=2.17) ;; # Debian 12's GCC
*-aarch64) toolchain=(gxx_impl_linux-aarch64=14 sysroot_linux-aarch64=2.17) ;;
*) echo "cannot build for $architecture on $(uname -m): see docs/developers/checks.md" >&2 && exit 2 ;;
esac
tools=$PWD/build/wheel-tools
prefix=$PWD/build/toolchain-$architecture
triple=$prefix/bin/$architecture-conda-linux-gnu
scratch=$PWD/build/wheel-$architecture
rm -rf "$scratch"
unset PYTHONPATH

[ -d "$tools" ] || "${PYTHON:-python3}" -m venv "$tools"
export PATH=$tools/bin:$PATH
pip install --quiet abi3audit 'auditwheel>=6.8' build patchelf

# A library needs the glibc that it was linked against, so this toolchain brings an old one.
[ -x "$triple-g++" ] || micromamba create --quiet --yes --prefix "$prefix" \
    --override-channels --channel conda-forge "${toolchain[@]}"
# Its link rule would write the toolchain's folder into the extension's search path.
sed -i 's/-rpath [^ }]*//' "$("$triple-g++" -print-file-name=specs)"

# The C++ library is linked in and kept private, since the system's may be older.
CXX=$triple-g++ LDFLAGS="-static-libstdc++ -Wl,--exclude-libs,ALL" \
    _PYTHON_HOST_PLATFORM=linux-$architecture python -m build --quiet --outdir "$scratch" \
    -Ccmake.define.CMAKE_SYSTEM_NAME=Linux -Ccmake.define.CMAKE_SYSTEM_PROCESSOR="$architecture"

# auditwheel gives the oldest tag that the extension allows, and ls fails if that is a newer one.
auditwheel repair --wheel-dir "$scratch/repaired" "$scratch"/*.whl
wheel=$(ls "$scratch"/repaired/*-cp311-abi3-*manylinux_2_17_"$architecture"*.whl)
auditwheel show "$wheel"
abi3audit --strict --summary "$wheel"
python -m zipfile --extract "$wheel" "$scratch/files"
search_path=$(patchelf --print-rpath "$scratch/files/modulon/_native.abi3.so")
if [ -n "$search_path" ]; then
    echo "the extension would look for libraries in $search_path" >&2
    exit 1
fi

mkdir -p dist
rm -f dist/*.tar.gz dist/*manylinux*_"$architecture".whl
mv "$wheel" "$scratch"/*.tar.gz dist/
ls -l dist
