/* Running sums, a line at a time in f64 or i64. It is bound by the latency of one addition. */
#include "kernels/cpu/common/parallel.h"
#include "kernels/cpu/common/span.h"
#include "kernels/kernels.h"

enum { ELEMENT_COST = 8 };

static span in_order(const cumsum_args *args, span line) {
  if (args->reverse) {
    line.data = span_part(line, line.count - 1, 1).data;
    line.stride = -line.stride;
  }
  return line;
}

static void cumsum_lines(const void *context, int64_t begin, int64_t end, void *scratch) {
  (void)scratch;
  const cumsum_args *args = context;
  gt_dtype compute = dtype_is_float(args->out->dtype) ? GT_F64 : GT_I64;
  union {
    double reals[CHUNK];
    uint64_t integers[CHUNK];
  } sums;
  for (int64_t line = begin; line < end; line++) {
    span in = in_order(args, span_of_line(args->in, line));
    span out = in_order(args, span_of_line(args->out, line));
    double real = 0;
    uint64_t integer = 0;
    for (int64_t first = 0; first < in.count; first += CHUNK) {
      span part = span_part(in, first, CHUNK);
      const void *x = span_read(part, compute, &sums);
      for (int64_t i = 0; i < part.count; i++) {
        if (compute == GT_F64)
          sums.reals[i] = real += ((const double *)x)[i];
        else
          sums.integers[i] = integer += ((const uint64_t *)x)[i];
      }
      span_write(span_part(out, first, CHUNK), compute, &sums);
    }
  }
}

void cpu_cumsum(const cumsum_args *args) {
  const int64_t *dims = args->in->shape.dims;
  if (dims[1] > 0)
    cpu_parallel(cumsum_lines, args, dims[0] * dims[2], dims[1] * ELEMENT_COST, 0);
}
