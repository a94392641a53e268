# shellcheck shell=bash
# Makes the conda environments that ./dev uses. Source it; do not run it.

cache=${LEVIN_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/levin}

find_conda() {
  local tool
  for tool in micromamba mamba conda; do
    if command -v "$tool" >/dev/null; then
      echo "$tool"
      return
    fi
  done
  echo "dev: found none of micromamba, mamba and conda on PATH." >&2
  echo "Install one (https://mamba.readthedocs.io), then run this again." >&2
  return 1
}

# Prints the folder of the environment that FILE describes, and makes it on
# first use. The folder is named after the file's contents, so clones share it
# and a changed pin gets a new one.
environment() {
  local file=$1 prefix tool
  prefix=$cache/env-$(sha256sum <"$file" | cut -c1-12)

  if [[ ! -e $prefix/.complete ]]; then
    tool=$(find_conda) || return
    mkdir -p "$cache"
    (
      flock 9 # another clone may be making it right now
      [[ -e $prefix/.complete ]] && exit
      echo "dev: installing $(basename "$file") into $prefix"
      rm -rf "$prefix"
      CONDA_ALWAYS_YES=true MAMBA_ALWAYS_YES=true \
        "$tool" env create --quiet --prefix "$prefix" --file "$file" &&
        touch "$prefix/.complete"
    ) 9>"$prefix.lock" >&2 || return
  fi
  echo "$prefix"
}

# Puts the compiler, CMake and the libraries of FILE's environment in reach.
use_toolchain() {
  toolchain=$(environment "$1")
  export PATH=$toolchain/bin:$PATH
  export CC=$toolchain/bin/gcc CXX=$toolchain/bin/g++
  export CMAKE_PREFIX_PATH=$toolchain${CMAKE_PREFIX_PATH:+:$CMAKE_PREFIX_PATH}
  export CCACHE_DIR=${CCACHE_DIR:-$cache/ccache}
  # Paths relative to the clone let clones share compiled files.
  CCACHE_BASEDIR=$(dirname "$1")
  export CCACHE_BASEDIR
  # Without these, ccache refuses every file that uses a precompiled header.
  export CCACHE_SLOPPINESS=pch_defines,time_macros,include_file_mtime,include_file_ctime
}

# Conda would refuse these packages on a machine that has no driver, such as a
# cluster's login node.
use_cuda_toolchain() {
  CONDA_OVERRIDE_CUDA=12.9 use_toolchain "$1/environment-cuda.yml"
}
