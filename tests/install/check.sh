#!/usr/bin/env bash
# Builds project/ with g++ outside the checkout, against Ingot in one of its forms, and trains.
# Usage: check.sh installed|compiler|tarball|debian|runtime|fetched BUILD_FOLDER
set -euo pipefail
checkout=$(realpath "$(dirname "$0")/../..")
build=$(realpath "$2")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
cp -r "$checkout/tests/install/project" .
export INGOT_CACHE_DIR=$scratch/cache CMAKE_BUILD_PARALLEL_LEVEL=${CMAKE_BUILD_PARALLEL_LEVEL:-2}
tiny=(--set layers=1 --set width=16 --seq 8)

fail() {
  echo "check.sh: $*" >&2
  exit 1
}

build_project() {
  cmake -S project -B out -G Ninja -DCMAKE_CXX_COMPILER=g++ "$@"
  cmake --build out
}

train_own_model() {
  out/define line.ingot
  out/fit line.ingot
}

# expect_refusal MESSAGE COMMAND...
expect_refusal() {
  local said
  ! said=$("${@:2}" 2>&1) || fail "succeeded: ${*:2}"
  tr -s ' \n' ' ' <<<"$said" | grep -qF "$1" || fail "did not say '$1': $said"
}

# Fails if a program loads anything but the libraries of C and C++ from outside this test's folder.
expect_self_contained() {
  local foreign
  foreign=$(ldd "$1" | grep -vF "$scratch" |
    grep -vE 'linux-vdso|ld-linux|lib(c|dl|m|pthread|rt|gcc_s|stdc\+\+)\.so' || true)
  [[ -z $foreign ]] || fail "$1 loads $foreign"
}

check_installed() {
  cmake --install "$build" --prefix first >/dev/null
  mv first moved
  build_project -DCMAKE_PREFIX_PATH="$scratch/moved"
  train_own_model
  moved/bin/ingot inspect line.ingot
  moved/bin/ingot-run --version
  [[ -z $(find moved -iname '*simulated*' -o -name 'libcuda*' -o -name 'libLLVM*') ]] ||
    fail "installed a stand-in, or a bundle that nobody asked for"
}

check_compiler() {
  cmake --install "$build" --prefix prefix >/dev/null
  build_project -DCMAKE_PREFIX_PATH="$scratch/prefix" -DPASS="$checkout/examples/custom_pass.cpp"
  out/pass
}

check_tarball() {
  cpack --config "$build/CPackConfig.cmake" -G TGZ -B packages
  mkdir "some place"
  tar -xf packages/ingot-*.tar.gz -C "some place" --strip-components 1
  local root="$scratch/some place" linker program
  linker=$(find "$root" -name ld.lld)
  build_project -DCMAKE_PREFIX_PATH="$root"
  train_own_model
  "$root/bin/ingot" compile -o step.ingot "${tiny[@]}"
  "$root/bin/ingot-run" step.ingot --data random --steps 2
  for program in "$root"/bin/* "$linker" out/define out/fit; do
    expect_self_contained "$program"
  done
  # The linker that it uses is its own.
  printf '#!/bin/sh\necho "the bundled linker" >&2\nexit 1\n' >"$linker"
  INGOT_CACHE_DIR=$scratch/empty expect_refusal "the bundled linker" out/define again.ingot
}

check_debian() {
  cpack --config "$build/CPackConfig.cmake" -G DEB -B packages
  local runtime compiler
  runtime=$(dpkg-deb --field packages/ingot-runtime_*.deb Depends)
  compiler=$(dpkg-deb --field packages/ingot_*.deb Depends)
  [[ $runtime == *libfmt* && $runtime != *llvm* ]] || fail "the runtime depends on $runtime"
  [[ $compiler == *ingot-runtime* && $compiler == *lld-22* && $compiler == *libmlir* ]] ||
    fail "the compiler depends on $compiler"
  dpkg-deb --extract packages/ingot-runtime_*.deb root
  expect_refusal "Ingot::ingot is not installed" build_project -DCMAKE_PREFIX_PATH="$scratch/root/usr"
  dpkg-deb --extract packages/ingot_*.deb root
  build_project -DCMAKE_PREFIX_PATH="$scratch/root/usr"
  train_own_model
}

check_runtime() {
  cmake -S "$checkout" -B ingot -G Ninja -DCMAKE_CXX_COMPILER=g++ -DINGOT_BUILD_COMPILER=OFF
  ninja -C ingot -t commands >steps.txt
  ! grep -qiE 'llvm|mlir' steps.txt || fail "the runtime's build mentions LLVM"
  cmake --build ingot
  cmake --install ingot --prefix prefix >/dev/null
  build_project -DCMAKE_PREFIX_PATH="$scratch/prefix" -DRUNTIME_ONLY=ON
  "$build/bin/ingot" compile -o step.ingot "${tiny[@]}"
  local run=(step.ingot --data random --steps 3 --json)
  [[ $(prefix/bin/ingot-run "${run[@]}") == "$("$build/bin/ingot-run" "${run[@]}")" ]] ||
    fail "g++'s runtime gives other results"
}

check_fetched() {
  # The files as they are now, committed or not.
  git init -q --initial-branch main origin
  git -C "$checkout" ls-files -z --cached --others --exclude-standard |
    tar -C "$checkout" --null --files-from - --ignore-failed-read -c | tar -C origin -x
  git -C origin add --all
  git -C origin -c user.name=test -c user.email=test@localhost commit -qm "Take a snapshot"

  build_project -DINGOT_URL="file://$scratch/origin" -DINGOT_CUDA=OFF
  train_own_model
  expect_refusal "has no CUDA back end" out/define gpu.ingot sm_90

  local flags
  flags=$(ninja -C out -t commands define | grep -F project/define.cpp)
  [[ ! $flags =~ -W|-ffp-contract|-fPI|llvm|ccache ]] || fail "our flags leak: $flags"
  [[ ! -e out/bin && ! -e out/CPackConfig.cmake && -z $(find out -name CTestTestfile.cmake) ]] ||
    fail "our folders, packages or tests leak"
  cmake --install out --prefix prefix
  [[ ! -e prefix ]] || fail "the user's project installs Ingot"
}

"check_$1"
