gestalt_test(data_loader SOURCES loader.c files.c RANKS 1 4)
gestalt_test(data_folder SOURCES folder.c files.c DEVICES cpu)
gestalt_test(data_recipe SOURCES recipe.c DEVICES cpu)
gestalt_test(data_tokens SOURCES tokens.c files.c DEVICES cpu)
foreach(name loader folder recipe tokens)
  target_link_libraries(test_data_${name} PRIVATE job_harness)
endforeach()

add_executable(image_tool image_tool.c)
target_link_libraries(image_tool PRIVATE gestalt_testing)

# The system's Pillow is for the system's Python, which may not be the first on the path.
find_package(Python3 3.10 REQUIRED COMPONENTS Interpreter)
set(python ${Python3_EXECUTABLE})
execute_process(COMMAND ${python} -c "import PIL" RESULT_VARIABLE lacks_pillow ERROR_QUIET)
if(lacks_pillow AND EXISTS /usr/bin/python3)
  set(python /usr/bin/python3)
endif()
gestalt_add_test(data_pillow cpu 1 ${python} -B ${CMAKE_CURRENT_SOURCE_DIR}/test_pillow.py
                 $<TARGET_FILE:image_tool>)
