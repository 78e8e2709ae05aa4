gestalt_test(hazards_layouts SOURCES test_layouts.c RANKS 4)
gestalt_test(hazards_autocast SOURCES test_autocast.c RANKS 1 2)
target_link_libraries(test_hazards_layouts PRIVATE job_harness)
target_link_libraries(test_hazards_autocast PRIVATE job_harness)
