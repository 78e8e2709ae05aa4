gestalt_test(hazards_layouts SOURCES test_layouts.c RANKS 4)
gestalt_test(hazards_autocast SOURCES test_autocast.c RANKS 1 2)
gestalt_test(hazards_indices SOURCES test_indices.c RANKS 1 2)
gestalt_test(hazards_sizes SOURCES test_sizes.c)
gestalt_test(hazards_huge SOURCES test_huge.c DEVICES cuda)
gestalt_test(hazards_files SOURCES test_files.c)
gestalt_test(hazards_every_op SOURCES test_every_op.c RANKS 1 4)
gestalt_test(hazards_every_call SOURCES test_every_call.c ../data/files.c every_call.def)
foreach(name layouts autocast indices sizes huge files every_op every_call)
  target_link_libraries(test_hazards_${name} PRIVATE job_harness)
endforeach()
target_link_libraries(test_hazards_files PRIVATE checkpoint_support)
target_link_libraries(test_hazards_every_call PRIVATE checkpoint_support)
target_link_libraries(test_hazards_every_op PRIVATE op_harness)

find_package(Python3 3.10 REQUIRED COMPONENTS Interpreter)
file(GLOB headers ${PROJECT_SOURCE_DIR}/include/gestalt/*.h)
add_custom_command(OUTPUT every_call.def
                   COMMAND ${Python3_EXECUTABLE} -B ${CMAKE_CURRENT_SOURCE_DIR}/every_call.py
                           ${PROJECT_SOURCE_DIR} every_call.def
                   DEPENDS every_call.py ${PROJECT_SOURCE_DIR}/cmake/exports.txt ${headers})
target_include_directories(test_hazards_every_call PRIVATE ${CMAKE_CURRENT_BINARY_DIR})

find_program(COMPUTE_SANITIZER compute-sanitizer HINTS ${CUDAToolkit_BIN_DIR})
if(GESTALT_WITH_CUDA AND COMPUTE_SANITIZER)
  gestalt_add_test(hazards_indices_memcheck cuda 1 ${CMAKE_COMMAND} -E env GESTALT_MEMORY_CACHE=0
                   ${COMPUTE_SANITIZER} --error-exitcode 1 $<TARGET_FILE:test_hazards_indices> cuda)
endif()
