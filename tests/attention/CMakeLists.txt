gestalt_test(attention SOURCES test_attention.c problem.c reference.c)

# The reference works on copies of its own, and would be most of a sanitized run's time.
if(GESTALT_SANITIZE)
  set_source_files_properties(reference.c PROPERTIES COMPILE_OPTIONS "-fno-sanitize=all;-O3")
endif()
