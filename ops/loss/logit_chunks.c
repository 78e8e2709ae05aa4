/* A chunk's logits become their gradients in place, and go straight into those of the layer. */
#include "ops/loss/logit_chunks.h"

#include "ops/loss/loss.h"

/* Fewer rows would make thin products, and would pass over the weight's gradient more often. */
int64_t logit_chunk_bytes = 448 << 20;
enum { CHUNK_ROW_MULTIPLE = 256 };

typedef struct chunk {
  const op_run *run;
  int64_t first, count;
  array x, logits;
} chunk;

static array rows_of(const chunk *c, array all) {
  return array_slice(&all, 0, c->first, c->count, 1);
}

static void score(const chunk *c, const array *summaries, bool differentiates) {
  const op_run *run = c->run;
  const projection *p = run->attributes;
  const array labels = rows_of(c, array_flat(run->in[LABELS]));
  const array transposed = array_transpose(run->in[WEIGHT], 0, 1);
  const class_shard shard = {.logits = &c->logits,
                             .labels = &labels,
                             .weights = run->in[CLASS_WEIGHTS],
                             .first_class = run->in_box[WEIGHT].offset[0],
                             .classes = run->in_shape[WEIGHT].dims[0],
                             .ignored_label = p->ignored_label,
                             .smoothing = p->smoothing};
  kernel_matmul(
      run->device,
      &(matmul_args){.out = &c->logits, .a = &c->x, .b = &transposed, .bias = run->in[BIAS]});
  if (summaries) {
    const array summary = rows_of(c, *summaries);
    kernel_cross_entropy(
        run->device, &(cross_entropy_args){shard, &summary, differentiates ? &c->logits : NULL});
    return;
  }
  const array merged = rows_of(c, array_rows(run->in[MERGED]));
  const array scales = rows_of(c, array_flat(run->in[ROW_GRADIENT]));
  kernel_cross_entropy_backward(
      run->device, &(cross_entropy_backward_args){shard, &merged, &scales, &c->logits});
}

static void differentiate(const chunk *c, const array *const *gradients, const array *bias_term) {
  const gt_device device = c->run->device;
  if (gradients[X]) {
    const array dx = rows_of(c, array_rows(gradients[X]));
    kernel_matmul(device, &(matmul_args){.out = &dx, .a = &c->logits, .b = c->run->in[WEIGHT]});
  }
  if (gradients[WEIGHT])
    kernel_weight_gradient(
        device, &(weight_gradient_args){gradients[WEIGHT], NULL, &c->logits, &c->x, c->first > 0});
  if (!gradients[BIAS] || array_count(bias_term) == 0)
    return;
  const array total = array_matrix(gradients[BIAS], 0);
  kernel_reduce(device, &(reduce_args){REDUCE_SUM, c->first > 0 ? bias_term : &total, &c->logits});
  if (c->first > 0)
    kernel_map(device, &(map_args){MAP_ADD, total.dtype, &total, {{&total}, {bias_term}}});
}

/* Each chunk reads and writes the weight's gradient, so it may always be as large as that is. */
static int64_t rows_in_chunk(int64_t rows, int64_t row_bytes, const array *weight_gradient) {
  const int64_t bytes =
      max64(logit_chunk_bytes, weight_gradient ? (int64_t)array_bytes(weight_gradient) : 0);
  int64_t chunks = ceil_div(rows, max64(bytes / max64(row_bytes, 1), CHUNK_ROW_MULTIPLE));
  int64_t even = ceil_div(rows, max64(chunks, 1));
  return min64(rows, ceil_div(even, CHUNK_ROW_MULTIPLE) * CHUNK_ROW_MULTIPLE);
}

void project_in_chunks(const op_run *run, const array *summaries, const array *const *gradients) {
  const int64_t rows = array_count(run->in[LABELS]);
  const int64_t classes = run->in[WEIGHT]->shape.dims[0];
  const gt_dtype dtype = run->in[X]->dtype;
  const int64_t most_rows =
      rows_in_chunk(rows, classes * (int64_t)gt_dtype_size(dtype), gradients[WEIGHT]);
  global logits = {0};
  global bias_term = {0};
  if (global_allocate(&logits, &GT_SHAPE(most_rows, classes), dtype, run->device) &&
      global_allocate(&bias_term, &GT_SHAPE(gradients[BIAS] != NULL, classes), dtype_compute(dtype),
                      run->device)) {
    chunk c = {run};
    do { /* once even with no rows, which zeros the weight's gradient */
      c.count = min64(most_rows, rows - c.first);
      c.x = rows_of(&c, array_rows(run->in[X]));
      c.logits = array_slice(&logits.local, 0, 0, c.count, 1);
      score(&c, summaries, gradients[X] || gradients[WEIGHT] || gradients[BIAS]);
      differentiate(&c, gradients, &bias_term.local);
      c.first += c.count;
    } while (c.first < rows);
  }
  global_release(&logits);
  global_release(&bias_term);
}
