find_package(Python3 3.10 REQUIRED COMPONENTS Interpreter)
add_executable(test_faulty_jobs jobs.c failures.c disagreements.c)
target_link_libraries(test_faulty_jobs PRIVATE gestalt_testing)
add_library(no_network MODULE no_network.c)
target_link_libraries(no_network PRIVATE PkgConfig::LIBUV)
target_compile_definitions(no_network PRIVATE _GNU_SOURCE)
add_dependencies(test_faulty_jobs no_network)

function(add_watched_jobs name device ranks)
  gestalt_add_script_test(${name} ${device} ${ranks} ${Python3_EXECUTABLE} -B
                          ${CMAKE_CURRENT_SOURCE_DIR}/test_${name}.py $<TARGET_FILE:test_faulty_jobs>
                          ${device} ${MPIEXEC_EXECUTABLE} ${MPIEXEC_NUMPROC_FLAG})
  set_property(TEST ${name}.${device}.${ranks} APPEND PROPERTY ENVIRONMENT
               NO_NETWORK=$<TARGET_FILE:no_network> ${asan_options}:verify_asan_link_order=0)
endfunction()

foreach(device cpu cuda)
  add_watched_jobs(faults ${device} 3)
  add_watched_jobs(disagreements ${device} 4)
endforeach()

# It sleeps for a minute, so it starts first.
add_watched_jobs(long_wait cpu 2)
set_tests_properties(long_wait.cpu.2 PROPERTIES COST 1000)
gestalt_repeats(long_wait.cpu.2)

gestalt_test(agreement SOURCES agreement.c RANKS 2 4)
target_link_libraries(test_agreement PRIVATE job_harness)

if(GESTALT_PROGRAMS)
  add_executable(cost_of_checks cost.c)
  target_link_libraries(cost_of_checks PRIVATE resnet_model gestalt_testing)
  gestalt_add_test(hosts cpu 4 ${Python3_EXECUTABLE} -B ${CMAKE_CURRENT_SOURCE_DIR}/test_hosts.py
                   ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/gpt ${MPIEXEC_EXECUTABLE})
endif()
