# Installs the component "library": the shared library, its headers, the files by which CMake and
# pkg-config find it, and the GPT example's source. The result can be moved to any prefix.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)
set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME library)

install(TARGETS gestalt EXPORT gestalt INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/ TYPE INCLUDE)
install(DIRECTORY examples/common examples/gpt DESTINATION ${CMAKE_INSTALL_DATADIR}/gestalt/examples)
install(FILES LICENSE DESTINATION ${CMAKE_INSTALL_DATADIR}/doc/gestalt RENAME copyright)

# The headers name no other library, so the exported target is the whole of the CMake package.
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/gestalt)
install(EXPORT gestalt NAMESPACE gestalt:: FILE gestalt-targets.cmake DESTINATION ${package_folder})
file(CONFIGURE OUTPUT package/gestalt-config.cmake @ONLY
     CONTENT "include(\${CMAKE_CURRENT_LIST_DIR}/gestalt-targets.cmake)\n")
write_basic_package_version_file(package/gestalt-config-version.cmake
                                 COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/package/gestalt-config.cmake
        ${PROJECT_BINARY_DIR}/package/gestalt-config-version.cmake DESTINATION ${package_folder})

file(RELATIVE_PATH headers_from_pc_file ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig
     ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/gestalt.pc.in package/gestalt.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/package/gestalt.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
