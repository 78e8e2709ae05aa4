/* Many short copies within a GPU's memory, in few launches. */
#ifndef KERNELS_CUDA_COPY_SPANS_H
#define KERNELS_CUDA_COPY_SPANS_H

#include "runtime/cuda.h"

GT_BEGIN_DECLS

typedef struct span_copy {
  const void *from;
  void *to;
  size_t bytes;
} span_copy;

/* No two spans may overlap. */
void copy_spans(const span_copy *spans, int count, cudaStream_t stream);

GT_END_DECLS
#endif
