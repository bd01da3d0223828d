#!/usr/bin/env bash
# One real task for each job. Each command names the kernel that it ran.
set -euo pipefail
examples=$(cd "$(dirname "$0")" && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

step() {
    printf '\n$ %s\n' "$*"
    "$@" 2>&1
}

# A real file of several megabytes that every installation has: NumPy's compiled core.
cp "$(python -c 'from numpy._core import _multiarray_umath as core; print(core.__file__)')" numpy.so
cp "$examples/classical.csv" "$examples/zeta3.toml" .

step modulon devices

printf '\n== Commit: the Merkle root of a file of %d bytes\n' "$(wc -c <numpy.so)"
step modulon hash -v numpy.so

printf '\n== Encrypt: the same file, there and back\n'
step modulon keygen -o key.json
step modulon encrypt -v numpy.so --key key.json -o numpy.so.enc
step modulon decrypt -v numpy.so.enc --key key.json -o back.so
step cmp numpy.so back.so
echo "the same bytes"

printf '\n== Search: how well continued fractions approximate their limits\n'
step modulon delta -v classical.csv --depth 1000
step modulon search -v zeta3.toml --top 5
