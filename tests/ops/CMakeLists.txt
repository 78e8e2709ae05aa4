add_library(op_harness STATIC cases.c compare.c law.c operands.c trial.c)
target_link_libraries(op_harness PUBLIC job_harness)

# op_test(NAME CPU_RANKS CUDA_RANKS) builds test_ops_NAME from test_NAME.c.
function(op_test name cpu_ranks cuda_ranks)
  gestalt_test(ops_${name} SOURCES test_${name}.c RANKS ${cpu_ranks} DEVICES cpu)
  target_link_libraries(test_ops_${name} PRIVATE op_harness)
  foreach(ranks ${cuda_ranks})
    gestalt_add_test(ops_${name} cuda ${ranks} ${MPIEXEC_EXECUTABLE} ${MPIEXEC_NUMPROC_FLAG} ${ranks}
                     $<TARGET_FILE:test_ops_${name}> cuda)
  endforeach()
endfunction()

op_test(layouts "1;2;3;4;8" "1;2")
op_test(chains "3;4;8" "1;2")
# Every case still runs on 1 rank, with uneven shards on 3, and on meshes of several axes on 8.
gestalt_repeats(ops_layouts.cpu.2 ops_layouts.cpu.4 ops_layouts.cpu.8 ops_chains.cpu.8)
# These free millions of tiny tensors, so AddressSanitizer's usual 256 MiB of freed memory would
# mostly cost page faults. This much still holds thousands of ops' worth.
set_property(TEST ops_layouts.cpu.1 ops_layouts.cpu.3 ops_layouts.cpu.8 ops_chains.cpu.3
             ops_chains.cpu.4 APPEND PROPERTY ENVIRONMENT ${asan_options}:quarantine_size_mb=32)
op_test(harness 2 "")
op_test(meta "1;3" "")
op_test(one_rank 1 1)
op_test(pytorch 1 1)
op_test(reference 1 "")
target_sources(test_ops_reference PRIVATE observer.c)
op_test(refusals "1;3" 1)

set(results ${CMAKE_CURRENT_SOURCE_DIR}/pytorch.txt)
set_source_files_properties(test_pytorch.c PROPERTIES OBJECT_DEPENDS ${results}
                            COMPILE_DEFINITIONS PYTORCH_RESULTS="${results}")
target_compile_definitions(test_ops_reference PRIVATE
                           OP_REFERENCE="${PROJECT_SOURCE_DIR}/docs/ops.md")

gestalt_test(ops_logit_chunks SOURCES test_logit_chunks.c RANKS 1 2)
target_link_libraries(test_ops_logit_chunks PRIVATE job_harness)

gestalt_test(ops_large SOURCES test_large.c RANKS 1 DEVICES cuda)
target_link_libraries(test_ops_large PRIVATE job_harness)
