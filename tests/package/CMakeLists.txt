if(NOT GESTALT_INSTALL OR GESTALT_SANITIZE)
  return()
endif()

find_package(Python3 3.10 REQUIRED COMPONENTS Interpreter)
gestalt_add_test(generator cpu 1 ${Python3_EXECUTABLE} -B
                 ${CMAKE_CURRENT_SOURCE_DIR}/test_generator.py)
gestalt_add_test(package cpu 1 ${Python3_EXECUTABLE} -B ${CMAKE_CURRENT_SOURCE_DIR}/test_package.py
                 ${PROJECT_BINARY_DIR} ${PROJECT_VERSION})
