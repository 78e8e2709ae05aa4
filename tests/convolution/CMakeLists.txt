gestalt_test(convolution SOURCES test_convolution.c)
