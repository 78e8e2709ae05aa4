/* Cross entropy, a row at a time, bound by exp. The fused gradient reuses the exponentials. */
#include "kernels/cpu/common/parallel.h"
#include "kernels/cpu/common/span.h"
#include "kernels/cpu/common/vector.h"
#include "kernels/kernels.h"
#include "kernels/map_math.h"

enum { ELEMENT_COST = 8 };

static span row_of(const array *a, int64_t row) {
  return span_at(a, row * a->stride[0], 1, a->shape.dims[1]);
}

/* What a row's label means to a shard. */
typedef struct target {
  bool counts;
  int64_t column; /* -1 if the label is not here */
  double weight;  /* 0 if it is not here */
} target;

static target target_of(const class_shard *shard, int64_t row) {
  const array *labels = shard->labels;
  int64_t y = labels->dtype == GT_I32 ? ((const int32_t *)labels->data)[row]
                                      : ((const int64_t *)labels->data)[row];
  if (y == shard->ignored_label)
    return (target){.counts = false};
  if (y < 0 || y >= shard->classes) {
    fault_report(fault_record(GT_CPU), FAULT_LABEL, y, shard->classes);
    return (target){.counts = false};
  }
  int64_t column = y - shard->first_class;
  if (column < 0 || column >= shard->logits->shape.dims[1])
    return (target){true, -1, 0};
  const array *weights = shard->weights;
  return (target){true, column, weights ? element_load(weights->data, weights->dtype, column) : 1};
}

/* e / C */
static double spread_of(const class_shard *shard) {
  return shard->smoothing > 0 ? shard->smoothing / (double)shard->classes : 0;
}

/* Writes g * (scale * terms - the smoothed target), using up `terms`. */
static void write_gradient(const class_shard *shard, target y, span gradient, void *terms,
                           double scale, double g) {
  const vector_math *math = vector_math_for(gradient.dtype);
  double spread = g * spread_of(shard);
  void *dx = span_target(gradient, math->dtype, terms);
  math->affine(dx, terms, 0, g * scale, shard->weights ? 0 : -spread, gradient.count);
  if (shard->weights && shard->smoothing > 0)
    math->add_scaled(dx, dx, -spread, shard->weights->data, gradient.count);
  if (y.column >= 0) {
    double picked = g * (1 - shard->smoothing) * y.weight;
    element_store(dx, math->dtype, y.column, element_load(dx, math->dtype, y.column) - picked);
  }
  span_write(gradient, math->dtype, dx);
}

static void write_zeros(span gradient) {
  double zero = 0;
  span_copy(&gradient, &(span){&zero, gradient.dtype, 0, gradient.count});
}

/* Each thread gets room for two rows. */
static void run_rows(cpu_task task, const void *args, const array *logits) {
  int64_t columns = max64(logits->shape.dims[1], 1);
  cpu_parallel(task, args, logits->shape.dims[0], columns * ELEMENT_COST,
               2 * (size_t)columns * vector_math_for(logits->dtype)->size);
}

static void summarise_rows(const void *context, int64_t begin, int64_t end, void *scratch) {
  const cross_entropy_args *args = context;
  const class_shard *shard = &args->shard;
  const vector_math *math = vector_math_for(shard->logits->dtype);
  int64_t columns = shard->logits->shape.dims[1];
  void *terms = (char *)scratch + (size_t)columns * math->size;
  double all_weights = shard->weights ? math->sum(shard->weights->data, columns) : (double)columns;
  for (int64_t row = begin; row < end; row++) {
    double summary[SUMMARY_FIELDS] = {0};
    target y = target_of(shard, row);
    if (y.counts) {
      const void *x = span_read(row_of(shard->logits, row), math->dtype, scratch);
      double total = 0;
      double share = (1 - shard->smoothing) * y.weight;
      summary[SUMMARY_LSE] = vector_logsumexp(math, terms, &total, x, columns);
      summary[SUMMARY_MASS] = share + spread_of(shard) * all_weights;
      summary[SUMMARY_WEIGHT] = y.weight;
      if (y.column >= 0)
        summary[SUMMARY_PICKED] = share * element_load(x, math->dtype, y.column);
      if (shard->smoothing > 0)
        summary[SUMMARY_PICKED] +=
            spread_of(shard) *
            (shard->weights ? math->dot(shard->weights->data, x, columns) : math->sum(x, columns));
      if (args->gradient)
        write_gradient(shard, y, row_of(args->gradient, row), terms, summary[SUMMARY_MASS] / total,
                       1);
    } else if (args->gradient) {
      write_zeros(row_of(args->gradient, row));
    }
    span_write(row_of(args->summary, row), GT_F64, summary);
  }
}

void cpu_cross_entropy(const cross_entropy_args *args) {
  run_rows(summarise_rows, args, args->shard.logits);
}

static void merge_rows(const void *context, int64_t begin, int64_t end, void *scratch) {
  (void)scratch;
  const cross_entropy_merge_args *args = context;
  gt_dtype dtype = args->summaries->dtype;
  int64_t shards = args->summaries->shape.dims[1];
  for (int64_t row = begin; row < end; row++) {
    double total[SUMMARY_FIELDS] = {[SUMMARY_LSE] = -INFINITY};
    for (int64_t shard = 0; shard < shards; shard++) {
      for (int field = 0; field < SUMMARY_FIELDS; field++) {
        int64_t at = (row * shards + shard) * SUMMARY_FIELDS + field;
        double value = element_load(args->summaries->data, dtype, at);
        total[field] =
            field == SUMMARY_LSE ? log_add_exp(total[field], value) : total[field] + value;
      }
    }
    double mass = total[SUMMARY_MASS];
    double loss = mass == 0 ? 0 : mass * total[SUMMARY_LSE] - total[SUMMARY_PICKED];
    element_store(args->loss->data, dtype, row, loss);
    element_store(args->weight->data, dtype, row, total[SUMMARY_WEIGHT]);
    element_store(args->merged->data, dtype, 2 * row, total[SUMMARY_LSE]);
    element_store(args->merged->data, dtype, 2 * row + 1, mass);
  }
}

void cpu_cross_entropy_merge(const cross_entropy_merge_args *args) {
  const int64_t shard_cost = 128;
  const int64_t *dims = args->summaries->shape.dims;
  cpu_parallel(merge_rows, args, dims[0], dims[1] * shard_cost, 0);
}

static void backward_rows(const void *context, int64_t begin, int64_t end, void *scratch) {
  const cross_entropy_backward_args *args = context;
  const class_shard *shard = &args->shard;
  const vector_math *math = vector_math_for(shard->logits->dtype);
  const array *g = args->loss_gradient;
  for (int64_t row = begin; row < end; row++) {
    span gradient = row_of(args->gradient, row);
    target y = target_of(shard, row);
    if (!y.counts) {
      write_zeros(gradient);
      continue;
    }
    const void *x = span_read(row_of(shard->logits, row), math->dtype, scratch);
    math->exp(scratch, x, element_load(args->merged->data, math->dtype, 2 * row), gradient.count);
    write_gradient(shard, y, gradient, scratch,
                   element_load(args->merged->data, math->dtype, 2 * row + 1),
                   element_load(g->data, g->dtype, row * g->stride[0]));
  }
}

void cpu_cross_entropy_backward(const cross_entropy_backward_args *args) {
  run_rows(backward_rows, args, args->shard.logits);
}
