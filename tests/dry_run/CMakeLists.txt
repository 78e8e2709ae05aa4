find_package(Python3 3.10 REQUIRED COMPONENTS Interpreter)
add_executable(test_dry_programs programs.c)
target_link_libraries(test_dry_programs PRIVATE gestalt_testing)

function(dry_run_test name device program)
  gestalt_add_script_test(dry_run_${name} ${device} 4 ${Python3_EXECUTABLE} -B
                          ${CMAKE_CURRENT_SOURCE_DIR}/test_${name}.py $<TARGET_FILE:${program}>
                          ${device} ${MPIEXEC_EXECUTABLE})
endfunction()

dry_run_test(programs cpu test_dry_programs)
if(GESTALT_PROGRAMS)
  dry_run_test(gpt cpu gpt)
endif()

gestalt_test(cluster SOURCES cluster.c DEVICES cpu)
