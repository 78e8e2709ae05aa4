pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka>=1.1.5)

# The library again, with its private names visible, and the helpers that tests share.
add_library(gestalt_testing SHARED $<TARGET_OBJECTS:gestalt_objects>)
file(GLOB support CONFIGURE_DEPENDS support/*.c)
target_sources(gestalt_testing PRIVATE ${support})
target_link_libraries(gestalt_testing PUBLIC gestalt_private PkgConfig::CMOCKA)
target_compile_options(gestalt_testing INTERFACE "$<$<COMPILE_LANGUAGE:C>:-Wall>")

set(test_environment OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
    OMPI_MCA_rmaps_base_oversubscribe=1 PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe
    OMPI_MCA_hwloc_base_binding_policy=none OMPI_MCA_mpi_yield_when_idle=1 OMPI_MCA_pml=ob1
    OMPI_MCA_btl=self,vader OMP_WAIT_POLICY=passive
    LSAN_OPTIONS=print_suppressions=0:suppressions=${CMAKE_CURRENT_SOURCE_DIR}/support/leaks.txt)
# AddressSanitizer is to refuse a huge request, not end the program. Its tracking of thread-local
# blocks misreads glibc's now and then, which crashes the search for leaks.
set(asan_options ASAN_OPTIONS=allocator_may_return_null=1:intercept_tls_get_addr=0)
list(APPEND test_environment ${asan_options})
# Without these, starting a job would take longer than most tests do: every rank scans the PCI bus,
# and OpenBLAS's idle threads spin for 0.1 s.
list(APPEND test_environment HWLOC_COMPONENTS=-pci,-linuxio OPENBLAS_THREAD_TIMEOUT=4)

# gestalt_add_test(NAME DEVICE RANKS COMMAND...) registers NAME.DEVICE.RANKS, labelled with the
# device. A command that exits with 77 is reported as skipped. Under `ctest -j`, a test takes a core
# for each rank, and has the GPU to itself.
function(gestalt_add_test name device ranks)
  set(test ${name}.${device}.${ranks})
  set(gate)
  if(device STREQUAL "cuda")
    set(gate ${PROJECT_SOURCE_DIR}/tests/support/with_gpu)
  endif()
  add_test(NAME ${test} COMMAND ${gate} ${ARGN})
  set_tests_properties(${test} PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 600 LABELS ${device}
                       ENVIRONMENT "${test_environment}" PROCESSORS ${ranks})
  if(device STREQUAL "cuda")
    set_tests_properties(${test} PROPERTIES RESOURCE_LOCK gpu)
  endif()
endfunction()

# gestalt_add_script_test takes the same arguments, for a script that starts many short jobs, one at
# a time. Together they keep about one core busy, so another test can run beside it.
function(gestalt_add_script_test name device ranks)
  gestalt_add_test(${ARGV})
  set_tests_properties(${name}.${device}.${ranks} PROPERTIES PROCESSORS 1)
endfunction()

# gestalt_repeats(TEST...) labels long tests that check more results, but only of code that other
# tests run too. CI does not run them a second time under the sanitizers.
function(gestalt_repeats)
  set_property(TEST ${ARGN} APPEND PROPERTY LABELS repeats)
endfunction()

# gestalt_test(NAME SOURCES ... [RANKS 1 2 ...] [DEVICES cpu cuda]) builds test_NAME and runs it on
# each number of ranks, with the device as its first argument.
function(gestalt_test name)
  cmake_parse_arguments(arg "" "" "SOURCES;RANKS;DEVICES" ${ARGN})
  if(NOT arg_RANKS)
    set(arg_RANKS 1)
  endif()
  if(NOT arg_DEVICES)
    set(arg_DEVICES cpu cuda)
  endif()
  add_executable(test_${name} ${arg_SOURCES})
  target_link_libraries(test_${name} PRIVATE gestalt_testing)
  foreach(device ${arg_DEVICES})
    foreach(ranks ${arg_RANKS})
      set(launcher)
      if(ranks GREATER 1)
        set(launcher ${MPIEXEC_EXECUTABLE} ${MPIEXEC_NUMPROC_FLAG} ${ranks})
      endif()
      gestalt_add_test(${name} ${device} ${ranks} ${launcher} $<TARGET_FILE:test_${name}> ${device})
    endforeach()
  endforeach()
endfunction()

# The interpreter for comparisons with other libraries: the one that scripts/test-python set up.
find_package(Python3 3.10 REQUIRED COMPONENTS Interpreter)
set(peers_python ${Python3_EXECUTABLE})
if(Python_EXECUTABLE)
  set(peers_python ${Python_EXECUTABLE})
endif()

file(GLOB suites CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(suite ${suites})
  get_filename_component(folder ${suite} DIRECTORY)
  add_subdirectory(${folder})
endforeach()
