add_library(attention_scenarios OBJECT check.c data.c random_scenario.c reference.c)
target_link_libraries(attention_scenarios PRIVATE gestalt_testing)
set(scenarios $<TARGET_OBJECTS:attention_scenarios>)

gestalt_test(attention_values SOURCES test_values.c ${scenarios})
gestalt_test(attention_refusals SOURCES test_refusals.c ${scenarios})
gestalt_test(attention_backends SOURCES test_backends.c ${scenarios})
gestalt_test(attention_splits SOURCES test_splits.c ${scenarios} RANKS 2 3 4)
