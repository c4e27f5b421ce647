# shellcheck shell=bash
# Sourced by the scripts beside it: moves to the root and installs what is missing, on Debian or Ubuntu.

cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit

install_packages() {
  if ! command -v dpkg-query >/dev/null; then
    echo "This is not Debian or Ubuntu. Going on in the hope that these are installed: $*" >&2
    return
  fi
  local package missing=() sudo=()
  for package in "$@"; do
    [[ $(dpkg-query -W -f '${db:Status-Status}\n' "$package" 2>/dev/null) == installed* ]] || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  echo "Installing ${missing[*]}" >&2
  ((EUID == 0)) || sudo=(sudo)
  "${sudo[@]}" apt-get update -qq >&2
  "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends "${missing[@]}" >&2
}

build_packages=(g++ cmake make ninja-build ccache git mold pkg-config libcli11-dev libcsv-dev libfmt-dev libhwloc-dev
  libpcre2-dev libsqlite3-dev libsqlitecpp-dev libtomlplusplus-dev libxxhash-dev nlohmann-json3-dev
  ocl-icd-opencl-dev opencl-clhpp-headers)
# Any Boost will do, and its versions conflict with each other.
[[ -e /usr/include/boost/version.hpp ]] || build_packages+=(libboost-dev)
# shellcheck disable=SC2034 # for the scripts that source this
test_packages=("${build_packages[@]}" libbenchmark-dev libgmock-dev libgtest-dev librapidcheck-dev qemu-user
  libopenblas-dev pocl-opencl-icd curl jq python3)

# Usage: build PRESET [CMAKE OPTION ...]
build() {
  cmake --preset "$@" --log-level=WARNING >/dev/null
  # A compiler needs up to a gigabyte for some of these files.
  local cpus gigabytes
  cpus=$(nproc)
  gigabytes=$(awk '/MemAvailable/ { print int($2 / 1048576) + 1 }' /proc/meminfo)
  cmake --build --preset "$1" --parallel $((cpus < gigabytes ? cpus : gigabytes)) >&2
}
