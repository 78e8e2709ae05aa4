gestalt_test(matmul SOURCES test_matmul.c reference.c)
gestalt_test(weight_gradient SOURCES test_weight_gradient.c reference.c)
gestalt_test(activation_gradient SOURCES test_activation_gradient.c RANKS 2)
target_link_libraries(test_activation_gradient PRIVATE job_harness)
