add_library(job_harness STATIC job.c values.c)
target_link_libraries(job_harness PUBLIC gestalt_testing)

gestalt_test(engine_handles SOURCES handles.c RANKS 1 2)
gestalt_test(engine_autograd SOURCES autograd.c RANKS 1 3)
gestalt_test(engine_hooks SOURCES hooks.c RANKS 1 3)
gestalt_test(engine_autocast SOURCES autocast.c RANKS 1 2)
gestalt_test(engine_interop SOURCES interop.c RANKS 1 2)
gestalt_test(engine_custom SOURCES custom.c RANKS 1 3)
gestalt_test(engine_capture SOURCES capture.c RANKS 1 2)
gestalt_test(engine_allocation SOURCES allocation.c DEVICES cpu)
gestalt_test(engine_fragmentation SOURCES fragmentation.c)
gestalt_test(engine_order SOURCES order.c RANKS 1 3)
gestalt_test(engine_live_views SOURCES live_views.c RANKS 1 2)
gestalt_test(engine_slices SOURCES slices.c RANKS 1 3)
gestalt_test(engine_random_state SOURCES random_state.c RANKS 1 2)
foreach(name slices random_state live_views handles autograd hooks autocast interop custom capture allocation
             fragmentation order)
  target_link_libraries(test_engine_${name} PRIVATE job_harness)
endforeach()
gestalt_test(engine_meta SOURCES meta.c RANKS 1 3)
target_link_libraries(test_engine_meta PRIVATE job_harness)
gestalt_test(engine_recompute SOURCES recompute.c RANKS 1 2)
target_link_libraries(test_engine_recompute PRIVATE job_harness)

find_package(Python3 3.10 REQUIRED COMPONENTS Interpreter)
add_executable(test_scenarios scenarios.c)
target_link_libraries(test_scenarios PRIVATE gestalt_testing)
foreach(device cpu cuda)
  gestalt_add_test(engine_startup ${device} 1 ${Python3_EXECUTABLE}
                   ${CMAKE_CURRENT_SOURCE_DIR}/test_startup.py $<TARGET_FILE:test_scenarios>
                   ${device} ${MPIEXEC_EXECUTABLE} ${MPIEXEC_NUMPROC_FLAG})
endforeach()

if(TARGET custom_op)
  gestalt_add_test(example_custom_op cpu 3 ${MPIEXEC_EXECUTABLE} ${MPIEXEC_NUMPROC_FLAG} 3
                   $<TARGET_FILE:custom_op>)
  set_tests_properties(example_custom_op.cpu.3 PROPERTIES PASS_REGULAR_EXPRESSION
                       "941, +3866.*f32 S.0.*17, +29, +45.*941, +3866.*f32 P.*17, +29, +45")
endif()
