gestalt_test(fp8_layer SOURCES layer.c emulation.c RANKS 1 4)
target_link_libraries(test_fp8_layer PRIVATE job_harness)
gestalt_test(fp8_rounding SOURCES rounding.c emulation.c)
