#!/usr/bin/env bash
# Usage: isa_symbols_test.sh ISA OBJECT
# Fails if an object compiled for one ISA defines a function that baseline code could end up calling.
set -euo pipefail
functions=$(nm --demangle --defined-only "$2" | grep -E '^[0-9a-f]+ [TW] ')
if grep -vF "simd::$1" <<<"$functions"; then
  echo "These functions were compiled for $1, and the linker may use them everywhere." >&2
  exit 1
fi
