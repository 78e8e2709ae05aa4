# Builds this example as a project of its own: against an installed Gestalt, or with
# -DGESTALT_GIT_URL=URL against one that is fetched and built.
cmake_minimum_required(VERSION 3.22)
project(gpt LANGUAGES C)

set(GESTALT_GIT_URL "" CACHE STRING "Gestalt's repository; empty for the installed library")
set(GESTALT_GIT_TAG main CACHE STRING "The branch, tag or commit to fetch")
if(GESTALT_GIT_URL)
  include(FetchContent)
  FetchContent_Declare(gestalt GIT_REPOSITORY ${GESTALT_GIT_URL} GIT_TAG ${GESTALT_GIT_TAG})
  FetchContent_MakeAvailable(gestalt)
else()
  find_package(gestalt 0.1 REQUIRED)
endif()

find_package(PkgConfig REQUIRED)
pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET jansson) # for config.json

file(GLOB sources CONFIGURE_DEPENDS *.c ../common/*.c)
add_executable(gpt ${sources})
target_include_directories(gpt PRIVATE ../..)
target_link_libraries(gpt PRIVATE gestalt::gestalt PkgConfig::JANSSON m)
