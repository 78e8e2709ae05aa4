if(NOT GESTALT_PROGRAMS)
  return()
endif()

gestalt_test(gpt_model SOURCES test_gpt_model.c RANKS 1 2 4)
target_link_libraries(test_gpt_model PRIVATE gpt_model)
foreach(name gpt_mixes gpt_cost gpt_llama)
  gestalt_test(${name} SOURCES test_${name}.c RANKS 4)
  target_link_libraries(test_${name} PRIVATE gpt_model job_harness)
endforeach()
foreach(name gpt_mixes gpt_llama)
  gestalt_add_test(${name} cpu 8 ${MPIEXEC_EXECUTABLE} ${MPIEXEC_NUMPROC_FLAG} 8
                   $<TARGET_FILE:test_${name}> cpu)
endforeach()

# These start the programs themselves, on up to 4 ranks, or 8 on the CPU.
find_package(Python3 3.10 REQUIRED COMPONENTS Interpreter)
function(program_test name device)
  gestalt_add_script_test(${name} ${device} 4 ${Python3_EXECUTABLE} -B
                          ${CMAKE_CURRENT_SOURCE_DIR}/test_${name}.py
                          ${CMAKE_RUNTIME_OUTPUT_DIRECTORY} ${device} ${MPIEXEC_EXECUTABLE})
endfunction()

foreach(device cpu cuda)
  program_test(gpt_training ${device})
  program_test(gpt_parallel ${device})
  program_test(gpt_experts ${device})
  program_test(programs ${device})
  program_test(resnet_training ${device})
  program_test(repeatability ${device})
endforeach()
program_test(gpt_inputs cpu)
program_test(gpt_files cpu)
program_test(gpt_refusals cpu)
program_test(gpt_endurance cpu)
if(GESTALT_SANITIZE) # each start is slow there
  set_property(TEST gpt_endurance.cpu.4 APPEND PROPERTY ENVIRONMENT KILLS=3)
endif()
program_test(resnet_inputs cpu)
program_test(stopping cpu)
program_test(scripts cpu)
gestalt_repeats(scripts.cpu.4 gpt_endurance.cpu.4 gpt_parallel.cpu.4 resnet_training.cpu.4
                repeatability.cpu.4 gpt_training.cpu.4)
