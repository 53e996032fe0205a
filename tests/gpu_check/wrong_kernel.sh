#!/usr/bin/env bash
# The check must pass a harmless variant of a timed kernel, and fail a wrong one: both as a variant,
# and in the timed program itself. Usage: wrong_kernel.sh BUILD_FOLDER NVRTC_FOLDER
set -euo pipefail
root=$(realpath "$(dirname "$0")/../..")
build=$(realpath "$1")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

"$root/scripts/gpu-check" --pack --small --arch sm_80 --build "$build" bundle.tar.gz
tar xzf bundle.tar.gz
export LD_LIBRARY_PATH=$build/simulated-gpu:$2

# expect RESULT ARGUMENT...: the stage's row of the report says so, and the exit status agrees.
expect() {
  local status=0
  python3 gpu-check/check.py report.md "${@:2}" || status=$?
  cat report.md
  grep -qE "^\| [a-z]+ \| $1 \|" report.md
  [[ $1 == passed && $status == 0 || $1 == FAILED && $status == 1 ]]
}

mkdir -p {harmless,wrong}/gpt
for kernel in gpu-check/kernels/gpt/*_attention.cu; do
  sed '1a constexpr int kUnused = 1;' "$kernel" >"harmless/gpt/${kernel##*/}"
done
grep -l 'tanhf(' gpu-check/kernels/gpt/*.cu | while read -r kernel; do
  sed 's/tanhf(/-tanhf(/' "$kernel" >"wrong/gpt/${kernel##*/}"
done

expect passed --stages variants --variants harmless
grep -q 'ms a step' report.md
expect FAILED --stages variants --variants wrong
grep -qF '| gpt | FAILED |' report.md

mkdir out
python3 gpu-check/variants.py gpu-check/benchmark/gpt.ingot out/gpt.ingot wrong/gpt/*.cu
cp out/gpt.ingot gpu-check/benchmark/
expect FAILED --stages large
grep -qF '| gpt | FAILED |' report.md
