gestalt_test(pooling SOURCES test_pooling.c)
