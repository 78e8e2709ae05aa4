gestalt_test(forked_children SOURCES fork.c RANKS 1 2)
target_link_libraries(test_forked_children PRIVATE job_harness)
