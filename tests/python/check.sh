#!/usr/bin/env bash
# Uses the package outside the checkout, in a fresh environment that sees PyTorch.
# Usage: check.sh modules|overhead|wheel|git BUILD_FOLDER
set -euo pipefail
tests=$(realpath "$(dirname "$0")")
checkout=$(realpath "$tests/../..")
build=$(realpath "$2")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
export INGOT_CACHE_DIR=$scratch/cache CMAKE_BUILD_PARALLEL_LEVEL=${CMAKE_BUILD_PARALLEL_LEVEL:-2}
export PIP_DISABLE_PIP_VERSION_CHECK=1 PYTHONDONTWRITEBYTECODE=1

fail() {
  echo "check.sh: $*" >&2
  exit 1
}

with_torch=$(PYTHONPATH=$checkout/bench python3 -c \
  'from peer_environments import python_with; print(python_with("transformers"))')
"$with_torch" -m venv --system-site-packages "an environment"
bin="$scratch/an environment/bin"

has_namespaces() {
  unshare --map-root-user --mount true 2>/dev/null
}

use_build() {
  "$bin/pip" install --quiet nanobind-backend
  export PYTHONPATH=$build/python
}

# A repository of the files as they are now, committed or not.
take_snapshot() {
  git init -q --initial-branch main origin
  git -C "$checkout" ls-files -z --cached --others --exclude-standard |
    tar -C "$checkout" --null --files-from - --ignore-failed-read -c | tar -C origin -x
  git -C origin add --all
  git -C origin -c user.name=test -c user.email=test@localhost commit -qm "Take a snapshot"
  if has_namespaces; then
    cp "$tests/cmake_in_checkout.sh" .
    export CHECKOUT=$checkout CMAKE_EXECUTABLE=$scratch/cmake_in_checkout.sh SKBUILD_BUILD_DIR=build
  fi
}

without_llvm() {
  if has_namespaces; then
    # shellcheck disable=SC2016 # The inner shell expands it.
    unshare --map-root-user --mount bash -c 'mount -t tmpfs none /usr/lib/llvm-22 && "$@"' bash "$@"
  else
    echo "check.sh: LLVM stays visible, since namespaces are not allowed here"
    "$@"
  fi
}

check_modules() {
  use_build
  "$bin/python" "$tests/modules_test.py" --verbose
  "$bin/python" "$tests/run_page.py" "$checkout/docs/python.md"
}

check_overhead() {
  use_build
  "$bin/python" "$tests/overhead.py" "$build/tests/python/time-steps"
}

check_wheel() {
  take_snapshot
  # Another Python builds it than uses it.
  python3 -m venv builder
  builder/bin/pip wheel --no-deps --wheel-dir dist ./origin
  rm -rf origin builder
  "$bin/pip" install --quiet dist/ingot-*.whl 'jax==0.10.*'
  without_llvm "$bin/python" "$tests/run_page.py" "$checkout/README.md"
  without_llvm "$bin/ingot" compile -o tiny.ingot --set layers=1 --set width=16 --seq 8
  without_llvm "$bin/ingot-run" tiny.ingot --data random --steps 2
  without_llvm "$bin/python" "$tests/beside.py" ingot torch jax
  without_llvm "$bin/python" "$tests/beside.py" jax torch ingot

  local package file foreign
  package=$("$bin/python" -c 'import ingot; print(ingot.__path__[0])')
  [[ -f $package/py.typed && -f $package/_core.pyi ]] || fail "the wheel is not typed"
  for file in "$package"/{_core.*.so,bin/*,lib/ingot/bundled/bin/*,lib/ingot/*/libingot*.so}; do
    [[ -f $file ]] || continue
    foreign=$(ldd "$file" | grep -vF "$scratch" |
      grep -vE 'linux-vdso|ld-linux|lib(c|dl|m|pthread|rt|gcc_s|stdc\+\+)\.so' || true)
    [[ -z $foreign ]] || fail "$file loads $foreign"
  done
  foreign=$(nm --dynamic --defined-only --demangle "$package"/_core.*.so | grep -E 'llvm|mlir' || true)
  [[ -z $foreign ]] || fail "the module exports $foreign"
}

check_git() {
  take_snapshot
  "$bin/pip" install "git+file://$scratch/origin"
  rm -rf origin
  without_llvm "$bin/python" "$tests/run_page.py" "$checkout/README.md"
  "$bin/ingot" --version
}

"check_$1"
