/* Reading and adding by index along one dimension.
 *
 * `table` is a shard of a tensor whose dimension `dim` has size `limit`, and it starts at `first`
 * there. `index` is i32 or i64, and has the shape of `values`; off `dim`, `table` has that shape
 * too. An index outside [0, limit) is a FAULT_INDEX. One outside the shard is no fault: it reads
 * zero and adds nothing. Arrays that are read have any strides, and those written are dense. An
 * embedding is the case where `index` has stride 0 along the last dimension. */
#ifndef KERNELS_INDEXING_H
#define KERNELS_INDEXING_H

#include "runtime/array.h"

typedef struct indexing_args {
  const array *table, *index, *values;
  int64_t dim, first, limit;
} indexing_args;

/* values[.., j, ..] = table[.., index[.., j, ..] - first, ..], in one dtype, which is any. */
typedef indexing_args gather_args;

/* table[.., index[.., j, ..] - first, ..] += values[.., j, ..]. The table is f32, f64, i32 or i64.
 * `values` has that dtype, or f16 or bf16 for an f32 table. */
typedef indexing_args scatter_add_args;

#endif
