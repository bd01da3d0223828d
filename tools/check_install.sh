#!/usr/bin/env bash
# Installs the project into a new environment outside the checkout, and runs the three jobs there.
# Usage, from the project's root: tools/check_install.sh wheel|sdist|git [PYTHON]
set -euo pipefail

root=$PWD
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
unset PYTHONPATH
for environment in builder user; do "${2:-python3}" -m venv "$scratch/$environment"; done
package() {
    "$scratch/builder/bin/pip" install --quiet --disable-pip-version-check build
    "$scratch/builder/bin/python" -m build --outdir "$scratch/dist" "$@" >/dev/null
}
case $1 in
wheel) package && source=$(echo "$scratch"/dist/*.whl) ;; # built from the sdist
sdist) package --sdist && source=$(echo "$scratch"/dist/*.tar.gz) ;;
git) source=git+file://$root ;;
*) echo "unknown source $1: use wheel, sdist or git" >&2 && exit 2 ;;
esac

cd "$scratch"
export PATH=$scratch/user/bin:$PATH
pip install --quiet --disable-pip-version-check "$source"
ls user/lib/*/site-packages/modulon/py.typed >/dev/null
bash "$root/examples/demo.sh" | grep '^kernel: .* on cpu'
modulon selftest | tail -n 1
