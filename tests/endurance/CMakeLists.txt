add_library(learner STATIC learner.c)
target_link_libraries(learner PUBLIC job_harness ${CMAKE_DL_LIBS})

gestalt_test(out_of_memory SOURCES out_of_memory.c)
gestalt_test(long_run SOURCES long_run.c)
gestalt_test(full_device SOURCES full_device.c DEVICES cuda)
foreach(name out_of_memory long_run full_device)
  target_link_libraries(test_${name} PRIVATE learner)
endforeach()

if(GESTALT_WITH_CUDNN)
  gestalt_test(cudnn_plans SOURCES cudnn_plans.c DEVICES cuda)
  target_link_libraries(test_cudnn_plans PRIVATE job_harness)
endif()
