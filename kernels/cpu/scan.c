/* Running sums and other scans, a line at a time in f64 or i64. They are bound by the latency of
 * one step. */
#include "kernels/cpu/common/parallel.h"
#include "kernels/cpu/common/span.h"
#include "kernels/kernels.h"
#include "kernels/map_math.h"

enum { ELEMENT_COST = 8 };

typedef union scan_value {
  double real;
  int64_t integer;
} scan_value;

static span in_order(const scan_args *args, span line) {
  if (args->reverse) {
    line.data = span_part(line, line.count - 1, 1).data;
    line.stride = -line.stride;
  }
  return line;
}

/* In place, going on from the first value. */
ALWAYS_INLINE void scan_values(map_function function, bool is_real, scan_value *values,
                               int64_t count) {
  for (int64_t i = 1; is_real && i < count; i++)
    values[i].real = map_f64(function, values[i - 1].real, values[i].real, 0);
  for (int64_t i = 1; !is_real && i < count; i++)
    values[i].integer = map_i64(function, values[i - 1].integer, values[i].integer, 0);
}

static void scan_lines(const void *context, int64_t begin, int64_t end, void *scratch) {
  (void)scratch;
  const scan_args *args = context;
  bool is_real = dtype_is_float(args->out->dtype);
  gt_dtype compute = is_real ? GT_F64 : GT_I64;
  scan_value values[1 + CHUNK]; /* the result so far, and then a chunk */
  for (int64_t line = begin; line < end; line++) {
    span in = in_order(args, span_of_line(args->in, line));
    span out = in_order(args, span_of_line(args->out, line));
    for (int64_t first = 0; first < in.count; first += CHUNK) {
      span part = span_part(in, first, CHUNK);
      span_copy(&(span){values + 1, compute, 1, part.count}, &part);
      int skipped = first == 0;
      if (args->function == MAP_ADD)
        scan_values(MAP_ADD, is_real, values + skipped, part.count + 1 - skipped);
      else
        scan_values(args->function, is_real, values + skipped, part.count + 1 - skipped);
      span_write(span_part(out, first, CHUNK), compute, values + 1);
      values[0] = values[part.count];
    }
  }
}

void cpu_scan(const scan_args *args) {
  const int64_t *dims = args->in->shape.dims;
  if (dims[1] > 0)
    cpu_parallel(scan_lines, args, dims[0] * dims[2], dims[1] * ELEMENT_COST, 0);
}

void cpu_cumsum(const cumsum_args *args) {
  cpu_scan(&(scan_args){MAP_ADD, args->out, args->in, args->reverse});
}
