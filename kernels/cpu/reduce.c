/* Reductions, bound by memory. A job takes a block of outputs and a piece of the reduced range. It
 * summarises a chunk at a time, and merges the summaries in f64. The shape alone decides the
 * pieces, so the threads have no effect on the result. */
#include "kernels/cpu/common/parallel.h"
#include "kernels/cpu/common/vector.h"
#include "kernels/cpu/common/walk.h"
#include "kernels/kernels.h"
#include "kernels/map_math.h"
#include "runtime/allocator.h"

enum { BLOCK_OUTPUTS = 256, WANTED_JOBS = 64, SHORTEST_PIECE = 4096, ROWS_PER_SUM = 32 };

/* Of `count` elements. Zeroed, it is that of none. */
typedef struct summary {
  int64_t count;
  double value, mean;
  int64_t integer; /* the value, when computing in i64 */
  int64_t position;
} summary;

typedef struct reduce_plan {
  const reduce_args *args;
  gt_dtype compute;
  array kept;    /* the input's first element for each output */
  array reduced; /* the input's elements for the first output */
  int64_t outputs, length, pieces;
  bool by_rows;      /* a sum that is vectorised across neighbouring outputs */
  summary *partials; /* [pieces, outputs], if there are several pieces */
} reduce_plan;

static bool beats(const reduce_plan *plan, const summary *later, const summary *earlier) {
  bool largest = !reduce_is_minimum(plan->args->function);
  if (plan->compute == GT_I64)
    return largest ? later->integer > earlier->integer : later->integer < earlier->integer;
  if (isnan(later->value))
    return !isnan(earlier->value);
  return largest ? later->value > earlier->value : later->value < earlier->value;
}

static void merge(const reduce_plan *plan, summary *total, const summary *next) {
  reduce_function function = plan->args->function;
  int64_t count = total->count + next->count;
  if (next->count == 0)
    return;
  if (total->count == 0 || (reduce_is_extreme(function) && beats(plan, next, total))) {
    *total = *next;
  } else if (function == REDUCE_LOGSUMEXP) {
    total->value = log_add_exp(total->value, next->value);
  } else if (function == REDUCE_DEVIATION) {
    double gap = next->mean - total->mean;
    double share = (double)next->count / (double)count;
    total->value += next->value + gap * gap * share * (double)total->count;
    total->mean += gap * share;
  } else if (function == REDUCE_PRODUCT) {
    total->value *= next->value;
    total->integer = map_i64(MAP_MUL, total->integer, next->integer, 0);
  } else if (!reduce_is_extreme(function)) {
    total->value += next->value;
    total->integer = map_i64(MAP_ADD, total->integer, next->integer, 0);
  }
  total->count = count;
}

static summary summarise_integers(reduce_function function, const int64_t *x, int64_t count) {
  summary result = {.count = count, .integer = x[0]};
  if (reduce_term_of(function) == TERM_TRUTH)
    result.integer = x[0] != 0;
  for (int64_t i = 1; i < count; i++) {
    if (function == REDUCE_SUM) {
      result.integer = map_i64(MAP_ADD, result.integer, x[i], 0);
    } else if (function == REDUCE_PRODUCT) {
      result.integer = map_i64(MAP_MUL, result.integer, x[i], 0);
    } else if (reduce_term_of(function) == TERM_TRUTH) {
      result.integer = function == REDUCE_ANY ? result.integer || x[i] : result.integer && x[i];
    } else if (function == REDUCE_MAX ? x[i] > result.integer : x[i] < result.integer) {
      result.integer = x[i];
      result.position = i;
    }
  }
  return result;
}

/* The first NaN counts as equal. */
static int64_t position_of(double value, const void *x, gt_dtype compute) {
  for (int64_t i = 0;; i++) {
    double element = compute == GT_F32 ? ((const float *)x)[i] : ((const double *)x)[i];
    if (element == value || isnan(element))
      return i;
  }
}

static summary summarise(const reduce_plan *plan, span elements) {
  chunk buffer;
  const void *x = span_read(elements, plan->compute, &buffer);
  reduce_function function = plan->args->function;
  int64_t count = elements.count;
  if (plan->compute == GT_I64)
    return summarise_integers(function, x, count);
  const vector_math *math = vector_math_for(plan->compute);
  summary result = {.count = count};
  double total = 0;
  switch (function) {
  case REDUCE_SUM:
    result.value = math->sum(x, count);
    break;
  case REDUCE_PRODUCT:
    result.value = 1;
    for (int64_t i = 0; i < count; i++)
      result.value *= plan->compute == GT_F32 ? ((const float *)x)[i] : ((const double *)x)[i];
    break;
  case REDUCE_MAX:
  case REDUCE_MIN:
    result.value = function == REDUCE_MAX ? math->largest(x, count) : math->smallest(x, count);
    result.position = plan->args->index ? position_of(result.value, x, plan->compute) : 0;
    break;
  case REDUCE_ANY:
  case REDUCE_ALL:
    math->map(MAP_NOT, &buffer, x, NULL, NULL, count);
    result.value = math->sum(&buffer, count) < (function == REDUCE_ANY ? (double)count : 1);
    break;
  case REDUCE_MAX_ABS:
  case REDUCE_MIN_ABS:
    math->map(MAP_ABS, &buffer, x, NULL, NULL, count);
    result.value = (function == REDUCE_MAX_ABS ? math->largest : math->smallest)(&buffer, count);
    break;
  case REDUCE_SUM_ABS:
    math->map(MAP_ABS, &buffer, x, NULL, NULL, count);
    result.value = math->sum(&buffer, count);
    break;
  case REDUCE_SUM_SQUARES:
    result.value = math->dot(x, x, count);
    break;
  case REDUCE_DEVIATION:
    result.value = vector_deviation(math, &result.mean, &buffer, x, count);
    break;
  case REDUCE_LOGSUMEXP:
    result.value = vector_logsumexp(math, &buffer, &total, x, count);
    break;
  }
  return result;
}

static void merge_each(const reduce_plan *plan, summary *totals, const walk *outputs,
                       const walk *run) {
  for (int64_t i = 0; i < outputs->count; i++) {
    int64_t offset = outputs->offset[0] + i * last_stride(&plan->kept) + run->offset[0];
    summary next =
        summarise(plan, span_at(&plan->kept, offset, last_stride(&plan->reduced), run->count));
    next.position += run->first;
    merge(plan, &totals[i], &next);
  }
}

static void merge_rows(const reduce_plan *plan, summary *totals, const walk *outputs,
                       const walk *run) {
  const vector_math *math = vector_math_for(plan->compute);
  chunk sums;
  chunk buffer;
  memset(&sums, 0, (size_t)outputs->count * math->size);
  for (int64_t i = 0; i < run->count; i++) {
    int64_t offset = outputs->offset[0] + run->offset[0] + i * last_stride(&plan->reduced);
    span row = span_at(&plan->kept, offset, last_stride(&plan->kept), outputs->count);
    math->map(MAP_ADD, &sums, &sums, span_read(row, math->dtype, &buffer), NULL, row.count);
  }
  const double *wide = span_read((span){&sums, math->dtype, 1, outputs->count}, GT_F64, &buffer);
  for (int64_t i = 0; i < outputs->count; i++) {
    totals[i].value += wide[i];
    totals[i].count += run->count;
  }
}

static summary summary_of_nothing(const reduce_args *args) {
  gt_dtype dtype = args->out->dtype;
  if (args->function == REDUCE_PRODUCT)
    return (summary){.value = 1, .integer = 1};
  if (args->function != REDUCE_LOGSUMEXP && !reduce_is_extreme(args->function))
    return (summary){0};
  if (reduce_is_minimum(args->function))
    return (summary){.value = INFINITY, .integer = dtype_highest(dtype)};
  if (reduce_term_of(args->function) != TERM_VALUE)
    return (summary){0};
  return (summary){.value = -INFINITY, .integer = dtype_lowest(dtype)};
}

static void finish(const reduce_plan *plan, int64_t output, summary total) {
  const reduce_args *args = plan->args;
  if (total.count == 0)
    total = summary_of_nothing(args);
  if (args->divisor != 0 && args->function != REDUCE_LOGSUMEXP &&
      !reduce_is_extreme(args->function))
    total.value /= args->divisor;
  if (plan->compute == GT_I64)
    span_write(span_at(args->out, output, 1, 1), GT_I64, &total.integer);
  else
    span_write(span_at(args->out, output, 1, 1), GT_F64, &total.value);
  if (args->index)
    ((int64_t *)args->index->data)[output] = args->first_index + total.position;
}

static void reduce_block(const reduce_plan *plan, const walk *outputs, int64_t piece) {
  summary totals[BLOCK_OUTPUTS];
  memset(totals, 0, (size_t)outputs->count * sizeof *totals);
  int64_t piece_length = ceil_div(plan->length, plan->pieces);
  int64_t begin = piece * piece_length;
  walk run = walk_over(&plan->reduced, 1, begin, min64(begin + piece_length, plan->length));
  while (walk_next(&run, plan->by_rows ? ROWS_PER_SUM : CHUNK))
    (plan->by_rows ? merge_rows : merge_each)(plan, totals, outputs, &run);
  for (int64_t i = 0; i < outputs->count; i++) {
    if (plan->partials)
      plan->partials[piece * plan->outputs + outputs->first + i] = totals[i];
    else
      finish(plan, outputs->first + i, totals[i]);
  }
}

static void reduce_jobs(const void *context, int64_t begin, int64_t end, void *scratch) {
  (void)scratch;
  const reduce_plan *plan = context;
  for (int64_t job = begin; job < end; job++) {
    int64_t first = job / plan->pieces * BLOCK_OUTPUTS;
    walk outputs = walk_over(&plan->kept, 1, first, min64(first + BLOCK_OUTPUTS, plan->outputs));
    while (walk_next(&outputs, BLOCK_OUTPUTS))
      reduce_block(plan, &outputs, job % plan->pieces);
  }
}

static reduce_plan plan_reduction(const reduce_args *args) {
  reduce_plan plan = {.args = args,
                      .compute = dtype_compute(dtype_promote(args->in->dtype, args->out->dtype)),
                      .kept = *args->in,
                      .reduced = *args->in};
  plan.kept.shape = args->out->shape;
  for (int64_t d = 0; d < args->in->shape.ndim; d++)
    if (args->out->shape.dims[d] != 1)
      plan.reduced.shape.dims[d] = 1;
  arrays_coalesce(&plan.kept, 1);
  arrange_for_walk(&plan.reduced, 1);
  plan.outputs = array_count(&plan.kept);
  plan.length = array_count(&plan.reduced);
  int64_t run = plan.reduced.shape.dims[plan.reduced.shape.ndim - 1];
  int64_t neighbours = plan.kept.shape.dims[plan.kept.shape.ndim - 1];
  plan.by_rows = args->function == REDUCE_SUM && plan.compute != GT_I64 &&
                 neighbours >= SHORT_RUN && (last_stride(&plan.reduced) != 1 || run < SHORT_RUN);
  return plan;
}

void cpu_reduce(const reduce_args *args) {
  if (array_count(args->out) == 0)
    return;
  reduce_plan plan = plan_reduction(args);
  int64_t blocks = ceil_div(plan.outputs, BLOCK_OUTPUTS);
  plan.pieces = max64(min64(WANTED_JOBS / blocks, plan.length / SHORTEST_PIECE), 1);
  storage *partials = NULL;
  if (plan.pieces > 1) {
    partials = storage_create(GT_CPU, (size_t)(plan.pieces * plan.outputs) * sizeof(summary));
    if (!partials)
      return;
    plan.partials = partials->data;
  }
  int64_t cost = min64(plan.outputs, BLOCK_OUTPUTS) * (plan.length / plan.pieces + 1);
  cpu_parallel(reduce_jobs, &plan, blocks * plan.pieces, cost, 0);
  for (int64_t output = 0; partials && output < plan.outputs; output++) {
    summary total = {0};
    for (int64_t piece = 0; piece < plan.pieces; piece++)
      merge(&plan, &total, &plan.partials[piece * plan.outputs + output]);
    finish(&plan, output, total);
  }
  storage_release(partials);
}
