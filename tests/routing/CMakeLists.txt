gestalt_test(routing_lookup SOURCES lookup.c RANKS 4)
foreach(name lookup)
  target_link_libraries(test_routing_${name} PRIVATE job_harness)
endforeach()
