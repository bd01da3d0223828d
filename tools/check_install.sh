#!/usr/bin/env bash
# Builds and installs the project from its source, in a new environment outside the checkout, and
# runs the three jobs there. tools/check_wheel.sh does the same for the wheel.
# Usage, from the project's root: tools/check_install.sh sdist|git [PYTHON]
set -euo pipefail

root=$PWD
case ${1:-} in
sdist) source=$(ls "$root"/dist/*.tar.gz) ;; # from `make wheel`
git) source=git+file://$root ;;
*) echo "name the source: sdist or git" >&2 && exit 2 ;;
esac
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
unset PYTHONPATH

cd "$scratch"
"${2:-python3}" -m venv user
export PATH=$scratch/user/bin:$PATH
pip install --quiet --disable-pip-version-check "$source"
bash "$root/examples/demo.sh" | grep '^kernel: .* on cpu'
modulon selftest | tail -n 1
