# The package is put together in the build's python/ folder, where the tests import it from.
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)

file(GLOB core_sources CONFIGURE_DEPENDS core/*.c)
add_library(gestalt_python MODULE ${core_sources})
target_compile_definitions(gestalt_python PRIVATE Py_LIMITED_API=0x030B0000
                           VERSION="${PROJECT_VERSION}")
target_include_directories(gestalt_python PRIVATE ${PROJECT_SOURCE_DIR})
target_include_directories(gestalt_python SYSTEM PRIVATE ${DLPACK_INCLUDE_DIR})
target_link_libraries(gestalt_python PRIVATE gestalt::gestalt Python::Module)
gestalt_strict(gestalt_python)
set(package ${PROJECT_BINARY_DIR}/python/gestalt)
set_target_properties(gestalt_python PROPERTIES OUTPUT_NAME _core PREFIX "" SUFFIX .abi3.so
                      C_VISIBILITY_PRESET hidden LIBRARY_OUTPUT_DIRECTORY ${package}
                      INSTALL_RPATH $ORIGIN)

file(MAKE_DIRECTORY ${package})
file(GLOB modules CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/gestalt gestalt/[a-z]*
     gestalt/_*.py gestalt/_cli)
foreach(module ${modules})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/gestalt/${module} ${package}/${module} SYMBOLIC)
endforeach()

# A wheel holds the library beside the extension, under the name that the loader looks for.
if(SKBUILD)
  install(TARGETS gestalt_python LIBRARY DESTINATION gestalt COMPONENT python)
  install(PROGRAMS $<TARGET_FILE:gestalt> DESTINATION gestalt COMPONENT python
          RENAME $<TARGET_SONAME_FILE_NAME:gestalt>)
endif()
