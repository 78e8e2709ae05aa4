find_package(PkgConfig REQUIRED)
find_package(MPI 3.1 REQUIRED COMPONENTS C)
find_package(OpenMP 4.5 REQUIRED COMPONENTS C)
pkg_check_modules(OPENBLAS REQUIRED IMPORTED_TARGET openblas>=0.3.20)
pkg_check_modules(LIBUV REQUIRED IMPORTED_TARGET libuv>=1.40)
pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET jansson>=2.13)
pkg_check_modules(JPEG REQUIRED IMPORTED_TARGET libjpeg>=2.1) # libjpeg-turbo
pkg_check_modules(PNG REQUIRED IMPORTED_TARGET libpng>=1.6)
find_path(DLPACK_INCLUDE_DIR dlpack/dlpack.h REQUIRED)
