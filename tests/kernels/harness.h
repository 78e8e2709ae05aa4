/* What the tests of kernels share. They run on one device, without MPI. */
#ifndef TESTS_KERNELS_HARNESS_H
#define TESTS_KERNELS_HARNESS_H

#include "kernels/kernels.h"
#include "runtime/device.h"
#include "tests/support/arrays.h"

#include <inttypes.h>
#include <math.h>

#define PICK(list) ((list)[test_between(0, COUNT_OF(list) - 1)])

/* Changes the number of CPU threads, which must have no effect on a result. */
void vary_threads(void);

bool coin(void);
gt_dtype any_dtype(void);
gt_dtype any_float(void);
/* For an array that is read; for one that is written; and for one that must be dense. */
array_layout any_layout(void);
array_layout any_writable_layout(void);
array_layout any_dense_layout(void);
/* 0 to 5 dimensions, now and then empty, with at most `most` elements. */
gt_shape any_shape(int64_t most);

/* The row-major index in `to` of element `index` of `from`, where `to` is 1 in some dimensions. */
int64_t broadcast_index(const gt_shape *from, int64_t index, const gt_shape *to);
double *doubles(int64_t count);
double largest_finite_size(const double *values, int64_t count);
/* Overwrites `count` elements, chosen at random. */
void sprinkle(const array *a, double value, int count);

#endif
