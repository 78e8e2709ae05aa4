gestalt_test(attention SOURCES test_attention.c problem.c reference.c)
