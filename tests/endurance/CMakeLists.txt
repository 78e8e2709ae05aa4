foreach(name out_of_memory long_run)
  gestalt_test(${name} SOURCES ${name}.c learner.c DEVICES cpu)
  target_link_libraries(test_${name} PRIVATE job_harness)
endforeach()
