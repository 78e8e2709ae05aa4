# The generated kernels are compiled at run time, after a text that the library holds: tile.cuh with
# all that it includes. standard.cuh stands in for the headers that are not Gestalt's.
set(folder ${PROJECT_BINARY_DIR}/fused)
set(fused_prelude ${folder}/prelude.txt)
foreach(header math.h string.h type_traits cuda_bf16.h cuda_fp16.h)
  file(CONFIGURE OUTPUT ${folder}/${header} CONTENT "#include \"kernels/cuda/fused/standard.cuh\"\n")
endforeach()
add_custom_command(OUTPUT ${fused_prelude} DEPFILE ${fused_prelude}.d VERBATIM
  COMMAND ${CMAKE_CXX_COMPILER} -E -P -x c++ -std=c++17 -ffreestanding -D__CUDACC__ -D__CUDA_ARCH__
          -I${folder} -I${PROJECT_SOURCE_DIR} -MMD -MF ${fused_prelude}.d -MT ${fused_prelude}
          ${PROJECT_SOURCE_DIR}/kernels/cuda/fused/tile.cuh -o ${fused_prelude})
set_source_files_properties(kernels/cuda/fused/compiler.c PROPERTIES OBJECT_DEPENDS ${fused_prelude}
                            COMPILE_DEFINITIONS FUSED_PRELUDE_PATH="${fused_prelude}")

# The maps stand in for generated kernels, and must round as those do.
set_source_files_properties(kernels/cuda/map/map.cu kernels/cuda/map/dense.cu
                            PROPERTIES COMPILE_OPTIONS -fmad=false)
