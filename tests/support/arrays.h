/* Arrays on test_device for tests of kernels. Nothing here runs a kernel.
 *
 *   test_case("%s, %d columns", gt_dtype_name(dtype), columns);
 *   array *x = test_uniform_array(dtype, GT_SHAPE(3, columns), ARRAY_MISALIGNED, -1, 1);
 *   array *out = test_array(dtype, x->shape, ARRAY_DENSE);
 *   ... run the kernel, and work out `expected` from test_read(x) ...
 *   expect_close("out", out, expected, 1);
 *
 * A mismatch prints one line and the test goes on. test_end fails it if there was any. */
#ifndef TESTS_SUPPORT_ARRAYS_H
#define TESTS_SUPPORT_ARRAYS_H

#include "runtime/array.h"
#include "tests/support/testing.h"

typedef enum array_layout {
  ARRAY_DENSE,
  ARRAY_MISALIGNED,   /* dense, one element past an aligned address */
  ARRAY_PADDED,       /* the last stride is 1, and there is a gap after each row */
  ARRAY_STRIDED,      /* the last stride is 2 */
  ARRAY_TRANSPOSED,   /* column-major */
  ARRAY_REPEAT_FIRST, /* the first stride is 0 */
  ARRAY_REPEAT_LAST,  /* the last stride is 0 */
} array_layout;

/* Begins a case: names it for messages, and frees the arrays and scratch memory of the one before,
 * having checked their guards and that their gaps were not written. */
void test_case(const char *format, ...) GT_PRINTF(1, 2);
/* Ends the last case, and fails the cmocka test if any case failed. */
void test_end(void);

/* Zeroed host memory that lasts as long as the case, as does everything given out below. */
void *test_scratch(int64_t count, size_t size);

/* Every bit is set, which is a NaN in every float dtype. */
array *test_array(gt_dtype dtype, gt_shape shape, array_layout layout);
/* From row-major values, rounded to the dtype. */
array *test_array_of(gt_dtype dtype, gt_shape shape, array_layout layout, const double *values);
/* Floats in [low, high), or integers in [low, high] as far as the dtype holds them. */
array *test_uniform_array(gt_dtype dtype, gt_shape shape, array_layout layout, double low,
                          double high);

/* These take any view on either device, and use row-major order. "Raw" is in the array's dtype. */
double *test_read(const array *a);
void *test_read_raw(const array *a);
void test_write(const array *a, const double *values);
void test_write_raw(const array *a, const void *elements);

/* The spacing of the dtype's values just above 1; 0 for integers. */
double test_epsilon(gt_dtype dtype);
double test_round(gt_dtype dtype, double value);

/* Each gives whether it held. NaN matches only NaN, and an infinity only itself or a value that
 * overflows the dtype. */
bool expect_that(bool holds, const char *format, ...) GT_PRINTF(2, 3);
/* |actual - expected| <= relative * |expected| + absolute */
bool expect_within(const char *what, const array *actual, const double *expected, double relative,
                   double absolute);
/* Allows one rounding to the dtype, and 8 epsilons of the dtype computed in times |expected| +
 * `scale`, which is the size of any terms that may cancel. Integers must be equal. */
bool expect_close(const char *what, const array *actual, const double *expected, double scale);
/* The same with another number of epsilons, for a result that takes many steps. */
bool expect_close_by(const char *what, const array *actual, const double *expected, double scale,
                     double epsilons);
/* The expected values, rounded to the dtype, exactly. */
bool expect_equal(const char *what, const array *actual, const double *expected);
bool expect_same_bits(const char *what, const array *actual, const array *expected);
/* Waits for the device. An error must have been raised that contains `text`; it is cleared. Needs
 * GT_ERRORS_RETURN, under which any error left at the end of a case fails it. */
bool expect_error(const char *text);

#endif
