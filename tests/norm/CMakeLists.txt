gestalt_test(norm SOURCES test_norm.c problem.c)
gestalt_test(norm_huge SOURCES test_norm_huge.c DEVICES cuda)
