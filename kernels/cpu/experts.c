/* Routing by a counting sort, the gate as maps over blocks of rows, and the sum of a token's rows.
 */
#include "kernels/experts.h"

#include "kernels/cpu/common/parallel.h"
#include "kernels/cpu/common/span.h"

#include <string.h>

enum { BLOCK_ROWS = 16, GATE_COST = 20 };

void cpu_route(const route_args *args) {
  const routing *out = &args->out;
  const int64_t pairs = array_count(args->choices);
  const void *choices = args->choices->data;
  int32_t *keys = out->row_of;
  int32_t others = 0;
  for (int64_t e = 0; e < args->held; e++)
    out->ends[e] = 0;
  for (int64_t p = 0; p < pairs; p++) {
    const int64_t choice = args->choices->dtype == GT_I64 ? ((const int64_t *)choices)[p]
                                                          : ((const int32_t *)choices)[p];
    keys[p] = route_key(args, p, choice, fault_record(GT_CPU));
    if (keys[p] < args->held)
      out->ends[keys[p]]++;
  }
  /* Each count becomes its expert's next row, and so finishes as its end. */
  for (int64_t e = 0; e < args->held; e++) {
    const int32_t count = out->ends[e];
    out->ends[e] = others;
    others += count;
  }
  for (int32_t p = 0; p < pairs; p++) {
    const int32_t row = keys[p] < args->held ? out->ends[keys[p]]++ : others++;
    out->row_of[p] = row;
    out->pair_of[row] = p;
    out->token_of[row] = (int32_t)(p / args->choices->shape.dims[1]);
  }
}

static void apply(map_function function, const array *to, const array *a, const array *b) {
  cpu_map(&(map_args){function, dtype_compute(to->dtype), to, {{a}, {b}}});
}

static array half_of(const array *both, int64_t first, int64_t rows, int which) {
  const int64_t hidden = both->shape.dims[1] / 2;
  const array block = array_slice(both, 0, first, rows, 1);
  return array_slice(&block, 1, which * hidden, hidden, 1);
}

enum { ACTIVE, PRODUCT, TERM, COLUMN, SCRATCH_ARRAYS };

static void gate_block(const gate_args *args, int64_t first, int64_t rows, char *scratch) {
  const gt_dtype compute = args->weights->dtype;
  const size_t size = gt_dtype_size(compute);
  const array gated = array_slice(args->gated, 0, first, rows, 1);
  const array gate = half_of(args->before, first, rows, 0);
  const array up = half_of(args->before, first, rows, 1);
  array t[SCRATCH_ARRAYS];
  for (size_t i = 0; i < SCRATCH_ARRAYS; i++)
    t[i] = array_dense(scratch + i * (size_t)array_count(&gated) * size, compute, GT_CPU,
                       i == COLUMN ? &GT_SHAPE(rows, 1) : &gated.shape);
  char *column = t[COLUMN].data;
  apply(args->activation, &t[ACTIVE], &gate, NULL);
  apply(MAP_MUL, &t[PRODUCT], &t[ACTIVE], &up);
  if (args->before_gradient) {
    apply(MAP_MUL, &t[TERM], &t[PRODUCT], &gated);
    for (int64_t r = 0; r < rows; r++) {
      double sum = 0;
      const span row = span_of_row(&t[TERM], r);
      for (int64_t c = 0; c < row.count; c++)
        sum += compute == GT_F32 ? ((const float *)row.data)[c] : ((const double *)row.data)[c];
      span_write(span_at(args->weights_gradient, args->pair_of[first + r], 1, 1), GT_F64, &sum);
    }
  }
  for (int64_t r = 0; r < rows; r++)
    memcpy(column + (size_t)r * size, span_at(args->weights, args->pair_of[first + r], 1, 1).data,
           size);
  const array weights = array_expand(&t[COLUMN], &gated.shape);
  if (args->before_gradient) {
    const array gate_gradient = half_of(args->before_gradient, first, rows, 0);
    const array up_gradient = half_of(args->before_gradient, first, rows, 1);
    apply(MAP_MUL, &t[TERM], &gated, &weights);
    apply(MAP_MUL, &up_gradient, &t[TERM], &t[ACTIVE]);
    apply(MAP_MUL, &t[TERM], &t[TERM], &up);
    apply(map_slope(args->activation), &gate_gradient, &t[TERM], &gate);
  }
  apply(MAP_MUL, &gated, &t[PRODUCT], &weights);
}

static void gate_blocks(const void *context, int64_t begin, int64_t end, void *scratch) {
  const gate_args *args = context;
  const int64_t rows = groups_start(&args->groups, args->groups.groups);
  for (int64_t first = begin * BLOCK_ROWS; first < end * BLOCK_ROWS; first += BLOCK_ROWS)
    gate_block(args, first, min64(BLOCK_ROWS, rows - first), scratch);
}

void cpu_gate(const gate_args *args) {
  const int64_t rows = groups_start(&args->groups, args->groups.groups);
  const int64_t elements = BLOCK_ROWS * (args->gated->shape.dims[1] + 1);
  cpu_parallel(gate_blocks, args, ceil_div(rows, BLOCK_ROWS), elements * GATE_COST,
               SCRATCH_ARRAYS * (size_t)elements * sizeof(double));
}

static void add_span(double *sums, span terms) {
  chunk buffer;
  const double *values = span_read(terms, GT_F64, buffer.bytes);
  for (int64_t c = 0; c < terms.count; c++)
    sums[c] += values[c];
}

static void combine_tokens(const void *context, int64_t begin, int64_t end, void *scratch) {
  (void)scratch;
  const combine_args *args = context;
  const int64_t rows = groups_start(&args->groups, args->groups.groups);
  for (int64_t t = begin; t < end; t++) {
    for (int64_t first = 0; first < args->out->shape.dims[1]; first += CHUNK) {
      const span out = span_part(span_of_row(args->out, t), first, CHUNK);
      double sums[CHUNK];
      memset(sums, 0, (size_t)out.count * sizeof *sums);
      if (args->groups.first_row > 0)
        add_span(sums, out);
      for (int64_t p = t * args->chosen; p < (t + 1) * args->chosen; p++) {
        const int64_t row = args->row_of[p] - args->groups.first_row;
        if (row >= 0 && row < rows)
          add_span(sums, span_part(span_of_row(args->rows, row), first, CHUNK));
      }
      span_write(out, GT_F64, sums);
    }
  }
}

void cpu_combine(const combine_args *args) {
  if (args->groups.first_row == 0 || groups_start(&args->groups, args->groups.groups) > 0)
    cpu_parallel(combine_tokens, args, args->out->shape.dims[0],
                 args->out->shape.dims[1] * (args->chosen + 1), 0);
}
