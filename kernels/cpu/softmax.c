/* Softmax and its gradient. A thread takes a whole line at a time. Both are bound by exp. */
#include "kernels/cpu/common/parallel.h"
#include "kernels/cpu/common/span.h"
#include "kernels/cpu/common/vector.h"
#include "kernels/kernels.h"

#include <math.h>

enum { ELEMENT_COST = 8 };

/* Each thread gets room for two lines. */
static void run_lines(cpu_task task, const void *args, const array *a) {
  int64_t length = a->shape.dims[1];
  if (length > 0)
    cpu_parallel(task, args, a->shape.dims[0] * a->shape.dims[2], length * ELEMENT_COST,
                 2 * (size_t)length * vector_math_for(a->dtype)->size);
}

static void softmax_lines(const void *context, int64_t begin, int64_t end, void *scratch) {
  const softmax_args *args = context;
  const vector_math *math = vector_math_for(args->in->dtype);
  int64_t length = args->in->shape.dims[1];
  void *terms = (char *)scratch + (size_t)length * math->size;
  for (int64_t line = begin; line < end; line++) {
    const void *x = span_read(span_of_line(args->in, line), math->dtype, scratch);
    double largest = math->largest(x, length);
    math->exp(terms, x, largest, length);
    double total = math->sum(terms, length);
    span out = span_of_line(args->out, line);
    void *result = span_target(out, math->dtype, scratch);
    if (args->logarithm)
      math->affine(result, x, largest, 1, -log(total), length);
    else
      math->affine(result, terms, 0, 1 / total, 0, length);
    span_write(out, math->dtype, result);
  }
}

void cpu_softmax(const softmax_args *args) {
  run_lines(softmax_lines, args, args->in);
}

static void softmax_backward_lines(const void *context, int64_t begin, int64_t end, void *scratch) {
  const softmax_backward_args *args = context;
  const vector_math *math = vector_math_for(args->out->dtype);
  int64_t length = args->out->shape.dims[1];
  void *other = (char *)scratch + (size_t)length * math->size;
  for (int64_t line = begin; line < end; line++) {
    const void *y = span_read(span_of_line(args->out, line), math->dtype, other);
    const void *dy = span_read(span_of_line(args->out_gradient, line), math->dtype, scratch);
    span dx = span_of_line(args->in_gradient, line);
    void *result = span_target(dx, math->dtype, scratch);
    if (args->logarithm) {
      math->exp(other, y, 0, length);
      math->add_scaled(result, dy, -math->sum(dy, length), other, length);
    } else {
      math->affine(result, dy, math->dot(y, dy, length), 1, 0, length);
      math->map(MAP_MUL, result, result, y, NULL, length);
    }
    span_write(dx, math->dtype, result);
  }
}

void cpu_softmax_backward(const softmax_backward_args *args) {
  run_lines(softmax_backward_lines, args, args->out);
}
