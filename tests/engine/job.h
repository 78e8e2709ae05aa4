/* Tests that run in a job of any number of ranks.
 *
 * A failed CHECK does not leave the test, since the other ranks would then wait for this one. The
 * test fails at its end, on every rank. So does one that leaves an error behind, or host memory. */
#ifndef TESTS_ENGINE_JOB_H
#define TESTS_ENGINE_JOB_H

#include "gestalt.h"
#include "tests/support/testing.h"

/* A test runs in a scope of its own, with errors returned, the seed at 0 and the counters reset. */
#define JOB_TEST(function) cmocka_unit_test_setup_teardown(function, job_setup, job_teardown)
int job_setup(void **state);
int job_teardown(void **state);
int job_main(int argc, char **argv, const struct CMUnitTest *tests, int count);

/* Names the case that later failures belong to. */
void job_case(const char *format, ...) GT_PRINTF(1, 2);

bool check_at(const char *file, int line, bool holds, const char *format, ...) GT_PRINTF(4, 5);
#define CHECK(condition) check_at(__FILE__, __LINE__, (condition), "%s", #condition)

bool check_equal_at(const char *file, int line, double actual, double expected, double tolerance);
#define CHECK_NEAR(actual, expected, tolerance)                                                    \
  check_equal_at(__FILE__, __LINE__, (double)(actual), (double)(expected), tolerance)
#define CHECK_EQUAL(actual, expected) CHECK_NEAR(actual, expected, 0)

/* The call must have `failed`, with a message that matches the shell pattern. Clears the error. */
bool check_error_at(const char *file, int line, bool failed, const char *pattern);
#define CHECK_REFUSED(call, pattern) check_error_at(__FILE__, __LINE__, !(call), pattern)
#define CHECK_NO_TENSOR(call, pattern) check_error_at(__FILE__, __LINE__, gt_is_null(call), pattern)
#define CHECK_RAISES(call, pattern) check_error_at(__FILE__, __LINE__, ((call), true), pattern)

enum { MOST_TEST_ELEMENTS = 256 };

/* These look at every rank's part and use no boxing: shards must be in their places, replicas must
 * have the same bits, and partial sums must add up. */
void whole_value(gt_tensor handle, double *values);
bool check_values_at(const char *file, int line, gt_tensor t, const double *expected, int64_t count,
                     double tolerance);
#define CHECK_ARRAY(t, expected, count, tolerance)                                                 \
  check_values_at(__FILE__, __LINE__, t, expected, count, tolerance)
#define CHECK_VALUES(t, ...)                                                                       \
  CHECK_ARRAY(t, ((const double[]){__VA_ARGS__}), COUNT_OF(((const double[]){__VA_ARGS__})), 0)
bool check_same_at(const char *file, int line, gt_tensor a, gt_tensor b, double tolerance);
#define CHECK_SAME(a, b, tolerance) check_same_at(__FILE__, __LINE__, a, b, tolerance)

/* Uses no boxing either. The parts of a P differ from each other by small whole numbers. */
gt_tensor tensor_of(const double *values, gt_shape shape, gt_dtype dtype, gt_layout layout);
#define VECTOR(layout, ...)                                                                        \
  tensor_of((const double[]){__VA_ARGS__}, GT_SHAPE(COUNT_OF(((const double[]){__VA_ARGS__}))),    \
            GT_F32, layout)
#define ALL(sbp) GT_ON(gt_placement_all(test_device), sbp)
#define HERE GT_LOCAL(test_device)

/* The layouts of a tensor on a placement are numbered from 0. */
int layout_count(gt_placement placement, int64_t ndim);
gt_layout layout_number(gt_placement placement, int64_t ndim, int number);
/* Where a member's shard begins along each dimension, and its shape. */
gt_shape shard_place(gt_shape shape, gt_layout layout, int member, int64_t *offset);
/* The position in the whole tensor of a shard's element. */
int64_t whole_index(gt_shape shape, gt_shape shard, const int64_t *offset, int64_t index);

#endif
