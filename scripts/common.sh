# shellcheck shell=bash
# What the scripts share: the system packages, the build, and the settings for mpirun.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

# Each Debian package, what it is needed for, and a command that succeeds if it is installed.
packages() {
  cat <<'LIST'
build-essential  build  command -v cc && command -v c++
cmake            build  command -v cmake
ninja-build      build  command -v ninja
pkg-config       build  command -v pkg-config
libopenmpi-dev   build  echo '#include <mpi.h>' | mpicc -E -x c -
openmpi-bin      build  command -v mpirun
libopenblas-dev  build  pkg-config --exists openblas
libdlpack-dev    build  echo '#include <dlpack/dlpack.h>' | cc -E -x c -
libuv1-dev       build  pkg-config --exists libuv
libjansson-dev   build  pkg-config --exists jansson
libxxhash-dev    build  pkg-config --exists libxxhash
libjpeg-dev      build  pkg-config --exists libjpeg
libpng-dev       build  pkg-config --exists libpng
libarchive-dev   build  pkg-config --exists libarchive
libwebp-dev      build  pkg-config --exists libwebp
libtiff-dev      build  pkg-config --exists libtiff-4
libstb-dev       build  pkg-config --exists stb
libexif-dev      build  pkg-config --exists libexif
fortunes         text   test -f /usr/share/games/fortunes/wisdom
libcmocka-dev    test   pkg-config --exists cmocka
file             test   command -v file
iproute2         test   command -v ip
python3          test   command -v python3
python3-pil      test   /usr/bin/python3 -c 'import PIL'
git              lint   command -v git
clang-format     lint   command -v clang-format
clang-tidy       lint   command -v clang-tidy
libomp-dev       lint   compgen -G '/usr/lib/llvm-*/lib/clang/*/include/omp.h'
shellcheck       lint   command -v shellcheck
python3-venv     lint   python3 -c 'import ensurepip, venv'
clang            fuzz   command -v clang
libclang-rt-dev  fuzz   compgen -G "$(clang -print-resource-dir)/lib/*/libclang_rt.fuzzer*.a"
python3-venv     python python3 -c 'import ensurepip, venv'
python3-dev      python command -v python3-config
python3-venv     docs   python3 -c 'import ensurepip, venv'
git              guard  command -v git
LIST
}

die() {
  echo "$(basename "$0"): $*" >&2
  exit 1
}

# missing_packages NEED...
missing_packages() {
  local package need probe
  packages | while read -r package need probe; do
    if [[ " $* " == *" $need "* ]] && ! bash -c "$probe" </dev/null &>/dev/null; then
      echo "$package"
    fi
  done
}

apt_get() {
  local command=(env DEBIAN_FRONTEND=noninteractive apt-get -qq --no-install-recommends "$@")
  if ((EUID != 0)); then
    command -v sudo >/dev/null || die "ask root to run: apt-get $*"
    command=(sudo "${command[@]}")
  fi
  "${command[@]}"
}

# install_packages NEED...
install_packages() {
  local missing
  mapfile -t missing < <(missing_packages "$@")
  ((${#missing[@]})) || return 0
  command -v apt-get >/dev/null ||
    die "install these packages, named here as in Debian, and run this again: ${missing[*]}"
  ((EUID == 0)) || command -v sudo >/dev/null ||
    die "ask root to run: apt-get install ${missing[*]}"
  echo "Installing the missing packages: ${missing[*]}"
  # One broken source makes the update fail, although the others may have all that is needed.
  apt_get update || true
  apt_get install "${missing[@]}" >/dev/null || die "apt-get could not install: ${missing[*]}"
}

# Compiling all of PyTorch's modules would take longer than installing them.
pip_install() {
  "$python" -m pip install --quiet --disable-pip-version-check --no-compile "$@"
}

# install_tools PACKAGE... installs Python packages in build-tools, and sets `tools` to that folder.
install_tools() {
  tools=$root/build-tools
  [[ -x $tools/bin/pip ]] || python3 -m venv "$tools"
  "$tools/bin/pip" install --quiet --disable-pip-version-check "$@"
}

# Sets `python` to PYTHON, or else to an interpreter in build-python that has what the tests need.
choose_python() {
  python=${PYTHON:-$root/build-python/bin/python}
  [[ -z ${PYTHON-} ]] || return 0
  [[ -x $root/build-python/bin/pip ]] || python3 -m venv "$root/build-python"
  pip_install numpy==2.4.6 pytest==9.2.0 torch==2.11.0 expecttest==0.3.0
}

# Open MPI would otherwise refuse root, as in a container, and more ranks than physical cores.
allow_any_launch() {
  export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
  export OMPI_MCA_rmaps_base_oversubscribe=1 PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe
}

# build FOLDER TARGET [CMAKE_OPTION...]
build() {
  local folder=$1 target=$2 generator=(-G Ninja)
  shift 2
  [[ ! -f $folder/CMakeCache.txt ]] || generator=()
  cmake -S "$root" -B "$folder" "${generator[@]}" "$@"
  cmake --build "$folder" --target "$target" --parallel "$(nproc)"
}

# The CUDA toolkit's installer leaves nvcc off the path.
if ! command -v nvcc >/dev/null && [[ -x /usr/local/cuda/bin/nvcc ]]; then
  PATH+=:/usr/local/cuda/bin
fi
