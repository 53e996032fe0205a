#!/usr/bin/env bash
# Stands in for `cmake` under pip. pip builds in a copy of the sources at a path of its own, where
# ccache finds nothing. So this shows CMake that copy at the path $CHECKOUT.
set -euo pipefail
[[ -f pyproject.toml ]] || exec cmake "$@"
# shellcheck disable=SC2016 # The inner shell expands them.
exec unshare --map-root-user --mount bash -c \
  'mount --bind . "$CHECKOUT" && cd "$CHECKOUT" && exec cmake "$@"' cmake "${@//$PWD/$CHECKOUT}"
