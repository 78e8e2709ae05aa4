gestalt_test(convolution SOURCES test_convolution.c)

if(GESTALT_PROGRAMS)
  add_executable(test_resnet_step resnet_step.c)
  target_link_libraries(test_resnet_step PRIVATE resnet_model gestalt::gestalt m)
  target_link_options(test_resnet_step PRIVATE LINKER:--wrap=gt_batch_norm)
  foreach(device cpu cuda)
    gestalt_add_test(real_resnet ${device} 2 ${peers_python} -B
                     ${CMAKE_CURRENT_SOURCE_DIR}/test_real_resnet.py
                     ${CMAKE_RUNTIME_OUTPUT_DIRECTORY} ${device} ${MPIEXEC_EXECUTABLE})
  endforeach()
endif()
