/* What the tests of matrix products share. */
#ifndef TESTS_MATMUL_REFERENCE_H
#define TESTS_MATMUL_REFERENCE_H

#include "kernels/kernels.h"
#include "tests/support/arrays.h"

typedef struct dtype_pair {
  gt_dtype factor, out;
} dtype_pair;

enum { PAIR_F32, PAIR_F64, PAIR_F16, PAIR_BF16, PAIR_F16_F32, PAIR_BF16_F32, PAIRS };
extern const dtype_pair DTYPE_PAIRS[PAIRS];

/* The last value of matmul_epilogue that makes a difference on the device under test. */
epilogue_choice last_epilogue_choice(void);

/* Values of a size that makes a sum of `terms` products of two of them about 1. */
array *random_factor(gt_dtype dtype, gt_shape shape, array_layout layout, int64_t terms);
/* a b in f64, added to `start` unless that is NULL. */
double *reference_product(const array *a, const array *b, const array *start);
/* The `scale` for expect_close of such a sum. */
double product_scale(int64_t terms);

#endif
