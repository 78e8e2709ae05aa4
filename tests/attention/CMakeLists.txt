# The reference works on copies of its own, and would be most of a sanitized run's time.
add_library(attention_reference STATIC reference.c)
target_link_libraries(attention_reference PRIVATE gestalt_testing)
target_compile_options(attention_reference PRIVATE -fno-sanitize=all -O3)

gestalt_test(attention SOURCES test_attention.c problem.c)
target_link_libraries(test_attention PRIVATE attention_reference)
