# `cpack` makes a Debian package of the component "library": gestalt, or gestalt-cuda.
set(CPACK_GENERATOR DEB)
set(CPACK_INSTALL_CMAKE_PROJECTS ${PROJECT_BINARY_DIR} ${PROJECT_NAME} library /)
set(CPACK_STRIP_FILES ON)
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ
    GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
set(CPACK_PACKAGE_CONTACT "The Gestalt maintainers" CACHE STRING "The Debian package's maintainer")
set(CPACK_PACKAGE_DESCRIPTION "A program is written once, for whole tensors, and runs on any number of ranks.
This package has the shared library and what is needed to build against it.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION libdevel)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS_POLICY ">=")

# dpkg-shlibdeps names the packages of the libraries that were linked. The launcher is not one.
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS mpi-default-bin)
set(CPACK_DEBIAN_PACKAGE_SUGGESTS libjansson-dev) # for building the example

if(GESTALT_WITH_CUDA)
  set(CPACK_DEBIAN_PACKAGE_NAME gestalt-cuda)
  foreach(field PROVIDES CONFLICTS REPLACES)
    set(CPACK_DEBIAN_PACKAGE_${field} gestalt)
  endforeach()
  # NVIDIA's packages tell dpkg-shlibdeps nothing, so they are named here as in its repository.
  set(cuda ${CUDAToolkit_VERSION_MAJOR}-${CUDAToolkit_VERSION_MINOR})
  set(CPACK_DEBIAN_PACKAGE_DEPENDS
      "cuda-cudart-${cuda}, libcublas-${cuda}, cuda-nvrtc-${cuda}, libnccl2 (>= ${NCCL_VERSION})")
  if(GESTALT_WITH_CUDNN)
    string(REGEX MATCH "^[0-9]+" cudnn ${CUDNN_VERSION})
    string(APPEND CPACK_DEBIAN_PACKAGE_DEPENDS
           ", libcudnn${cudnn}-cuda-${CUDAToolkit_VERSION_MAJOR} (>= ${CUDNN_VERSION})")
  endif()
endif()

include(CPack)
