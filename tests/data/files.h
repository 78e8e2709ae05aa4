/* A scratch folder of this rank's own, which is the working folder during a test. */
#ifndef TESTS_DATA_FILES_H
#define TESTS_DATA_FILES_H

#include "tests/engine/job.h"

#define FILES_TEST(function) cmocka_unit_test_setup_teardown(function, files_setup, files_teardown)
int files_setup(void **state);
int files_teardown(void **state);

/* Both make the folders on the way. The picture is a PNG whose size and pixels follow the seed. */
void write_picture(const char *path, int seed);
void write_text(const char *path, const char *text);

#endif
