# A source file is built by being in its folder. NAME_cuda.c and .cu need CUDA, and NAME_absent.c
# stands in for them. Likewise kernels/cuda/cudnn/ needs cuDNN.
set(patterns)
foreach(folder runtime kernels comm fusion placement sbp autocast engine ops nn data)
  list(APPEND patterns ${folder}/*.c ${folder}/*.cu)
endforeach()
file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} ${patterns})
if(GESTALT_WITH_CUDA)
  list(FILTER sources EXCLUDE REGEX "_absent\\.c$")
else()
  list(FILTER sources EXCLUDE REGEX "^kernels/cuda/|_cuda\\.cu?$")
endif()
if(NOT GESTALT_WITH_CUDNN)
  list(FILTER sources EXCLUDE REGEX "^kernels/cuda/cudnn/")
endif()

# What code that includes the private headers is compiled and linked with.
add_library(gestalt_private INTERFACE)
target_include_directories(gestalt_private INTERFACE ${PROJECT_SOURCE_DIR}/include
                           ${PROJECT_SOURCE_DIR})
target_include_directories(gestalt_private SYSTEM INTERFACE ${DLPACK_INCLUDE_DIR})
target_link_libraries(gestalt_private INTERFACE MPI::MPI_C OpenMP::OpenMP_C PkgConfig::OPENBLAS
                      PkgConfig::LIBUV PkgConfig::JANSSON PkgConfig::XXHASH PkgConfig::JPEG
                      PkgConfig::PNG ${format_libraries} ${CMAKE_DL_LIBS} m)
if(GESTALT_WITH_CUDA)
  target_compile_definitions(gestalt_private INTERFACE GESTALT_WITH_CUDA)
  target_include_directories(gestalt_private SYSTEM INTERFACE ${NCCL_INCLUDE_DIR})
  target_link_libraries(gestalt_private INTERFACE CUDA::cudart CUDA::cublasLt ${NCCL_LIBRARY})
endif()
if(GESTALT_WITH_CUDNN)
  target_compile_definitions(gestalt_private INTERFACE GESTALT_WITH_CUDNN)
  target_include_directories(gestalt_private SYSTEM INTERFACE ${CUDNN_INCLUDE_DIR})
  target_link_libraries(gestalt_private INTERFACE ${CUDNN_LIBRARY})
endif()

if(GESTALT_WITH_CUDA)
  include(${CMAKE_CURRENT_LIST_DIR}/fused.cmake)
endif()
# The library holds the clusters that it knows by name.
file(GLOB clusters ${PROJECT_SOURCE_DIR}/comm/clusters/*.json)
set_source_files_properties(comm/cluster_file.c PROPERTIES OBJECT_DEPENDS "${clusters}"
                            COMPILE_DEFINITIONS CLUSTERS_FOLDER="${PROJECT_SOURCE_DIR}/comm/clusters")
add_library(gestalt_objects OBJECT ${sources})
target_link_libraries(gestalt_objects PRIVATE gestalt_private)
# These settings go only to the files that need them, so that a change rebuilds no others.
set(readers ${sources})
list(FILTER readers INCLUDE REGEX "^data/")
set_source_files_properties(${readers} PROPERTIES COMPILE_DEFINITIONS "${format_definitions}"
                            COMPILE_OPTIONS "${format_includes}")
set_source_files_properties(runtime/version.c PROPERTIES
                            COMPILE_DEFINITIONS GESTALT_VERSION="${PROJECT_VERSION}")
target_compile_options(gestalt_objects PRIVATE
  "$<$<COMPILE_LANGUAGE:C>:-fno-semantic-interposition;-fno-math-errno;-fno-trapping-math>"
  "$<$<COMPILE_LANGUAGE:CUDA>:--expt-relaxed-constexpr;-Xfatbin=-compress-all>")
# A project that fetches Gestalt and names no build type still gets fast kernels.
target_compile_options(gestalt_objects PRIVATE "$<$<CONFIG:>:-O3;-DNDEBUG>")
gestalt_strict(gestalt_objects)

add_library(gestalt SHARED $<TARGET_OBJECTS:gestalt_objects>)
add_library(gestalt::gestalt ALIAS gestalt)
target_include_directories(gestalt PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
# The run path names the folders of MPI and OpenBLAS. It is final from the start, since CMake would
# pad a provisional one with empty entries, which stand for the working directory.
set_target_properties(gestalt PROPERTIES VERSION ${PROJECT_VERSION}
                      SOVERSION ${PROJECT_VERSION_MAJOR} INSTALL_RPATH_USE_LINK_PATH ON
                      BUILD_WITH_INSTALL_RPATH ON)
target_link_libraries(gestalt PRIVATE gestalt_private)
target_link_options(gestalt PRIVATE LINKER:--version-script=${CMAKE_CURRENT_LIST_DIR}/exports.map)
