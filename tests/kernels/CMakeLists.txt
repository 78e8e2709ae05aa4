add_library(kernel_harness OBJECT harness.c)
target_link_libraries(kernel_harness PUBLIC gestalt_testing)

foreach(name map halves random reduce lines sorting indexing loss optimizer)
  gestalt_test(kernel_${name} SOURCES ${name}.c $<TARGET_OBJECTS:kernel_harness>)
endforeach()
gestalt_test(kernel_huge SOURCES huge.c $<TARGET_OBJECTS:kernel_harness> DEVICES cuda)
