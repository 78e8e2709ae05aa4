gestalt_test(matmul SOURCES test_matmul.c reference.c)
gestalt_test(weight_gradient SOURCES test_weight_gradient.c reference.c)
