# Programs use the public API alone.
function(gestalt_program name)
  add_executable(${name} ${ARGN})
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR})
  target_link_libraries(${name} PRIVATE gestalt::gestalt m)
  gestalt_strict(${name})
endfunction()
