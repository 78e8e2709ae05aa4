/* The gradient of picking rows of f16 or bf16, with no table of f32 sums in between. */
#ifndef KERNELS_ROW_SUMS_H
#define KERNELS_ROW_SUMS_H

#include "kernels/kernels.h"

GT_BEGIN_DECLS

/* A row's length is a multiple of this. */
enum { ROW_SUMS_UNIT = 8 };

/* out[t] = the sum of the rows of `values` whose index is t, or t minus the rows of `out`. Any
 * other index is a FAULT_INDEX. The arrays are dense, `index` is i32 or i64, and each has fewer
 * than 2^31 rows. `out` is aligned to 16 bytes. It is deterministic. */
typedef struct row_sums_args {
  const array *out, *values, *index;
} row_sums_args;
DECLARE_KERNEL(row_sums)

GT_END_DECLS
#endif
