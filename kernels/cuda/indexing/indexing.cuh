/* What gathers and scatters share: views of one shape, and a batch of their elements. */
#ifndef KERNELS_CUDA_INDEXING_INDEXING_CUH
#define KERNELS_CUDA_INDEXING_INDEXING_CUH

#include "kernels/cuda/common/elements.cuh"
#include "kernels/cuda/common/layout.cuh"

/* The table is seen with the shape of the values, and with stride 0 along the indexed dimension. */
enum { VALUES, INDEX, TABLE, INDEXING_ARRAYS };

constexpr int INDEXING_THREADS = 256;
constexpr int INDEXING_BATCH = 4;

struct indexing_problem {
  layout<INDEXING_ARRAYS> places;
  elements values, index, table;
  index_range range;
  int64_t step; /* the table's, in bytes, along the indexed dimension */
  fault *faults;

  indexing_problem(const indexing_args *args, const array *views, int width)
      : places(views, width), values(elements_of(&views[VALUES])),
        index(elements_of(&views[INDEX])), table(elements_of(&views[TABLE])),
        range(index_range_of(args)), step(args->table->stride[args->dim] * table.bytes),
        faults(fault_record(GT_CUDA)) {
  }

  unsigned blocks() const {
    return blocks_for(places.count, INDEXING_THREADS * INDEXING_BATCH);
  }
};

/* One thread's vectors, of which the first `valid` exist, as byte offsets. */
struct indexed_batch {
  int valid;
  uint32_t value[INDEXING_BATCH];
  int64_t table[INDEXING_BATCH]; /* or NOT_HERE */

  DEVICE explicit indexed_batch(const indexing_problem &p) {
    uint32_t offset[INDEXING_ARRAYS][INDEXING_BATCH];
    valid = p.places.locate<INDEXING_THREADS>(offset);
    int64_t index[INDEXING_BATCH];
#pragma unroll
    for (int k = 0; k < INDEXING_BATCH; k++)
      index[k] = load_index(p.index.data + (k < valid ? offset[INDEX][k] : 0), p.index.dtype);
#pragma unroll
    for (int k = 0; k < INDEXING_BATCH; k++) {
      const int64_t row = k < valid ? index_row(&p.range, index[k], p.faults) : NOT_HERE;
      value[k] = offset[VALUES][k];
      table[k] = row != NOT_HERE ? offset[TABLE][k] + row * p.step : NOT_HERE;
    }
  }
};

/* Calls `body` on the views of each piece. */
template <typename Body>
void for_each_indexed_piece(const indexing_args *args, Body body) {
  if (array_count(args->values) == 0)
    return;
  array views[INDEXING_ARRAYS] = {*args->values, *args->index, *args->table};
  views[TABLE].shape = args->values->shape;
  views[TABLE].stride[args->dim] = 0;
  for_each_piece(views, body);
}

/* Whether each index picks whole vectors of `width` elements. */
static inline bool picks_vectors(const indexing_args *args, const array *views, int width) {
  return last_stride(views[INDEX]) == 0 && has_vectors(views[VALUES], width) &&
         has_vectors(views[TABLE], width) && args->table->stride[args->dim] % width == 0;
}

#endif
