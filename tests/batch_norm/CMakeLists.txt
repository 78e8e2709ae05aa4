gestalt_test(batch_norm_kernels SOURCES test_kernels.c)
gestalt_test(batch_norm_layer SOURCES test_layer.c RANKS 1 3)
target_link_libraries(test_batch_norm_layer PRIVATE checkpoint_support)
gestalt_test(batch_norm_huge SOURCES test_huge.c DEVICES cuda)
