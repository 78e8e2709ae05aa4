/* What the sorts of short and of long rows share. Both sort unsigned keys with their positions, and
 * write values that they restore from the keys, so that nothing is read at random. */
#ifndef KERNELS_CUDA_SORTING_ROWS_CUH
#define KERNELS_CUDA_SORTING_ROWS_CUH

#include "kernels/cuda/common/enqueue.cuh"
#include "kernels/cuda/common/ranking.cuh"

constexpr int LONGEST_SHORT_ROW = 4096;

template <typename Word>
struct sorted_rows {
  Word *values;
  int64_t *indices;
  const Word *in;
  int64_t count;
  uint32_t length;
  ranking<Word> order;

  explicit sorted_rows(const sort_args *args)
      : values((Word *)args->values->data), indices((int64_t *)args->indices->data),
        in((const Word *)args->in->data), count(args->in->shape.dims[0]),
        length((uint32_t)args->in->shape.dims[1]),
        order(ranking_for<Word>(args->in->dtype, !args->descending)) {
  }

  /* Writes the element from `position` of the row that begins at `start` to `place` in that row. */
  DEVICE void write(int64_t start, uint32_t place, Word key, uint32_t position) const {
    Word bits;
    if (!order.restore(key, bits))
      bits = in[start + position];
    values[start + place] = bits;
    indices[start + place] = position;
  }
};

void sort_short_rows(const sort_args *args);

#endif
