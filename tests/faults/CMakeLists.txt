find_package(Python3 3.10 REQUIRED COMPONENTS Interpreter)
add_executable(test_faulty_jobs jobs.c)
target_link_libraries(test_faulty_jobs PRIVATE gestalt_testing)
foreach(device cpu cuda)
  gestalt_add_test(faults ${device} 3 ${Python3_EXECUTABLE} -B
                   ${CMAKE_CURRENT_SOURCE_DIR}/test_faults.py $<TARGET_FILE:test_faulty_jobs>
                   ${device} ${MPIEXEC_EXECUTABLE} ${MPIEXEC_NUMPROC_FLAG})
endforeach()

if(GESTALT_PROGRAMS)
  gestalt_add_test(hosts cpu 4 ${Python3_EXECUTABLE} -B ${CMAKE_CURRENT_SOURCE_DIR}/test_hosts.py
                   ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/gpt ${MPIEXEC_EXECUTABLE})
endif()
