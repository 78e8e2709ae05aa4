/* Layer norm and RMS norm, a row at a time with two-pass statistics, bound by memory. For the
 * parameters' gradients each block of rows has sums of its own, which are then reduced. The shape
 * alone decides the blocks, so the threads have no effect on the result. */
#include "kernels/cpu/common/parallel.h"
#include "kernels/cpu/common/span.h"
#include "kernels/cpu/common/vector.h"
#include "kernels/kernels.h"
#include "runtime/allocator.h"

#include <math.h>

enum { ELEMENT_COST = 6, SCRATCH_ROWS = 4, FEWEST_BLOCK_ROWS = 16 };

static size_t row_bytes(const array *x) {
  return (size_t)x->shape.dims[1] * vector_math_for(x->dtype)->size;
}

static const void *read_parameter(const array *parameter, const vector_math *math, void *buffer) {
  if (!parameter)
    return NULL;
  return span_read(span_at(parameter, 0, 1, array_count(parameter)), math->dtype, buffer);
}

/* The row that is normalised, as it is stored. */
static const void *read_input(const norm_args *args, const vector_math *math, int64_t row,
                              void *buffer, void *spare) {
  const void *x = span_read(span_of_row(args->x, row), math->dtype, buffer);
  if (!args->addend)
    return x;
  const void *addend = span_read(span_of_row(args->addend, row), math->dtype, spare);
  span sum = span_of_row(args->sum, row);
  void *values = span_target(sum, math->dtype, buffer);
  math->map(MAP_ADD, values, x, addend, NULL, sum.count);
  span_write(sum, math->dtype, values);
  return span_read(sum, math->dtype, buffer);
}

static void norm_rows(const void *context, int64_t begin, int64_t end, void *scratch) {
  const norm_args *args = context;
  const vector_math *math = vector_math_for(args->x->dtype);
  int64_t columns = args->x->shape.dims[1];
  size_t bytes = row_bytes(args->x);
  char *spare = (char *)scratch + bytes;
  const void *weight = read_parameter(args->weight, math, spare + bytes);
  const void *bias = read_parameter(args->bias, math, spare + 2 * bytes);
  for (int64_t row = begin; row < end; row++) {
    const void *x = read_input(args, math, row, scratch, spare);
    double mean = 0;
    double squares =
        args->rms ? math->dot(x, x, columns) : vector_deviation(math, &mean, spare, x, columns);
    double rstd = 1 / sqrt(squares / (double)columns + args->epsilon);
    element_store(args->statistics->data, math->dtype, 2 * row, mean);
    element_store(args->statistics->data, math->dtype, 2 * row + 1, rstd);
    span out = span_of_row(args->out, row);
    void *y = span_target(out, math->dtype, spare);
    /* What rounding takes from the mean is put back, since it may be large beside the spread. */
    double rounded = element_load(args->statistics->data, math->dtype, 2 * row);
    math->affine(y, x, rounded, rstd, (rounded - mean) * rstd, columns);
    if (weight)
      math->map(MAP_MUL, y, y, weight, NULL, columns);
    if (bias)
      math->map(MAP_ADD, y, y, bias, NULL, columns);
    span_write(out, math->dtype, y);
  }
}

void cpu_norm(const norm_args *args) {
  const int64_t *dims = args->x->shape.dims;
  if (dims[1] == 0)
    array_fill(args->statistics, 0);
  else
    cpu_parallel(norm_rows, args, dims[0], dims[1] * ELEMENT_COST,
                 SCRATCH_ROWS * row_bytes(args->x));
}

typedef struct backward_plan {
  const norm_backward_args *args;
  int64_t block_rows;
  array weight_sums, bias_sums; /* [blocks, columns]; no data if neither is wanted */
} backward_plan;

/* With z the normalised row and g = dy * weight, dx = rstd * (g - mean(g) - z * mean(g * z)). */
static void backward_row(const backward_plan *plan, int64_t row, const void *weight,
                         char *scratch) {
  const norm_backward_args *args = plan->args;
  const vector_math *math = vector_math_for(args->x->dtype);
  int64_t columns = args->x->shape.dims[1];
  void *z = scratch + row_bytes(args->x);
  double mean = args->rms ? 0 : element_load(args->statistics->data, math->dtype, 2 * row);
  double rstd = element_load(args->statistics->data, math->dtype, 2 * row + 1);
  math->affine(z, span_read(span_of_row(args->x, row), math->dtype, z), mean, rstd, 0, columns);
  const void *g = span_read(span_of_row(args->dy, row), math->dtype, scratch);
  if (args->dweight)
    math->add_product(span_of_row(&plan->weight_sums, row / plan->block_rows).data, g, z, columns);
  if (args->dbias) {
    void *sums = span_of_row(&plan->bias_sums, row / plan->block_rows).data;
    math->map(MAP_ADD, sums, sums, g, NULL, columns);
  }
  if (weight) {
    math->map(MAP_MUL, scratch, g, weight, NULL, columns);
    g = scratch;
  }
  double g_mean = args->rms ? 0 : math->sum(g, columns) / (double)columns;
  math->add_scaled(scratch, g, -math->dot(g, z, columns) / (double)columns, z, columns);
  span dx = span_of_row(args->dx, row);
  void *result = span_target(dx, math->dtype, scratch);
  math->affine(result, scratch, g_mean, rstd, 0, columns);
  if (args->dsum)
    math->map(MAP_ADD, result, result, span_read(span_of_row(args->dsum, row), math->dtype, z),
              NULL, columns);
  span_write(dx, math->dtype, result);
  if (args->daddend)
    span_write(span_of_row(args->daddend, row), math->dtype, result);
}

static void backward_blocks(const void *context, int64_t begin, int64_t end, void *scratch) {
  const backward_plan *plan = context;
  const array *x = plan->args->x;
  const void *weight = read_parameter(plan->args->weight, vector_math_for(x->dtype),
                                      (char *)scratch + 2 * row_bytes(x));
  int64_t last_row = min64(end * plan->block_rows, x->shape.dims[0]);
  for (int64_t row = begin * plan->block_rows; row < last_row; row++)
    backward_row(plan, row, weight, scratch);
}

static void reduce_blocks(const array *gradient, const array *sums) {
  if (!gradient)
    return;
  array out = array_matrix(gradient, 0);
  cpu_reduce(&(reduce_args){.function = REDUCE_SUM, .out = &out, .in = sums});
}

void cpu_norm_backward(const norm_backward_args *args) {
  int64_t rows = args->x->shape.dims[0];
  int64_t columns = args->x->shape.dims[1];
  if (columns == 0)
    return;
  /* The square root makes the two stages of the sum equally short. */
  backward_plan plan = {args, max64((int64_t)sqrt((double)rows), FEWEST_BLOCK_ROWS)};
  int64_t blocks = ceil_div(rows, plan.block_rows);
  size_t bytes = args->dweight || args->dbias ? (size_t)blocks * row_bytes(args->x) : 0;
  storage *sums = storage_create(GT_CPU, 2 * bytes);
  if (!sums)
    return;
  plan.weight_sums =
      array_dense(sums->data, dtype_compute(args->x->dtype), GT_CPU, &GT_SHAPE(blocks, columns));
  plan.bias_sums = plan.weight_sums;
  if (bytes) {
    memset(sums->data, 0, 2 * bytes);
    plan.bias_sums.data = (char *)sums->data + bytes;
  }
  cpu_parallel(backward_blocks, &plan, blocks, plan.block_rows * columns * ELEMENT_COST,
               SCRATCH_ROWS * row_bytes(args->x));
  reduce_blocks(args->dweight, &plan.weight_sums);
  reduce_blocks(args->dbias, &plan.bias_sums);
  storage_release(sums);
}
