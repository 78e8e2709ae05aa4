/* A chunk's logits become their gradients in place, and go straight into those of the layer. */
#include "ops/loss/logit_chunks.h"

#include "ops/loss/loss.h"
#include "runtime/dtype.h"

/* Fewer rows would make thin products, and would pass over the weight's gradient more often. */
int64_t logit_chunk_bytes = 448 << 20;
enum { CHUNK_ROW_MULTIPLE = 256 };

/* A GPU's fast products need rows of whole 16-byte vectors, which a vocabulary such as 50257 does
 * not give. So the layer is padded with zeros to whole tiles of classes. */
enum { HALVES_IN_VECTOR = 8, CLASS_TILE = 64 };

typedef struct chunk {
  const op_run *run;
  int64_t first, count;
  const array *weight, *bias; /* padded */
  array x, padded, logits;    /* `logits` leaves out the padding */
} chunk;

static array rows_of(const chunk *c, array all) {
  return array_slice(&all, 0, c->first, c->count, 1);
}

static void score(const chunk *c, const array *summaries, bool differentiates) {
  const op_run *run = c->run;
  const projection *p = run->attributes;
  const array labels = rows_of(c, array_flat(run->in[LABELS]));
  const array transposed = array_transpose(c->weight, 0, 1);
  const class_shard shard = {.logits = &c->logits,
                             .labels = &labels,
                             .weights = run->in[CLASS_WEIGHTS],
                             .first_class = run->in_box[WEIGHT].offset[0],
                             .classes = run->in_shape[WEIGHT].dims[0],
                             .ignored_label = p->ignored_label,
                             .smoothing = p->smoothing};
  kernel_matmul(run->device,
                &(matmul_args){.out = &c->padded, .a = &c->x, .b = &transposed, .bias = c->bias});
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

static void differentiate_classes(const chunk *c, const array *const *gradients,
                                  const array *bias_term, int64_t first, int64_t count) {
  const gt_device device = c->run->device;
  const array logits = array_slice(&c->logits, 1, first, count, 1);
  if (gradients[WEIGHT]) {
    const array part = array_slice(gradients[WEIGHT], 0, first, count, 1);
    kernel_weight_gradient(device,
                           &(weight_gradient_args){&part, NULL, &logits, &c->x, c->first > 0});
  }
  if (!gradients[BIAS] || count == 0)
    return;
  const array all = array_matrix(gradients[BIAS], 0);
  const array total = array_slice(&all, 1, first, count, 1);
  const array term = array_slice(bias_term, 1, first, count, 1);
  kernel_reduce(device, &(reduce_args){REDUCE_SUM, c->first > 0 ? &term : &total, &logits});
  if (c->first > 0)
    kernel_map(device, &(map_args){MAP_ADD, total.dtype, &total, {{&total}, {&term}}});
}

/* The parameters' gradients have no padding, so a last, partial tile of classes goes by itself. */
static void differentiate(const chunk *c, const array *const *gradients, const array *bias_term) {
  const int64_t classes = c->logits.shape.dims[1];
  const int64_t padding = c->padded.shape.dims[1] - classes;
  const int64_t rest = padding ? classes % CLASS_TILE : 0;
  if (gradients[X]) {
    const array dx = rows_of(c, array_rows(gradients[X]));
    if (padding) { /* where an ignored row that is not finite has left NaNs */
      const array unused = array_slice(&c->padded, 1, classes, padding, 1);
      array_fill(&unused, 0);
    }
    kernel_matmul(c->run->device, &(matmul_args){.out = &dx, .a = &c->padded, .b = c->weight});
  }
  differentiate_classes(c, gradients, bias_term, 0, classes - rest);
  if (rest)
    differentiate_classes(c, gradients, bias_term, classes - rest, rest);
}

/* Each chunk reads and writes the weight's gradient, so it may always be as large as that is. */
static int64_t rows_in_chunk(int64_t rows, int64_t row_bytes, const array *weight_gradient) {
  const int64_t bytes =
      max64(logit_chunk_bytes, weight_gradient ? (int64_t)array_bytes(weight_gradient) : 0);
  int64_t chunks = ceil_div(rows, max64(bytes / max64(row_bytes, 1), CHUNK_ROW_MULTIPLE));
  int64_t even = ceil_div(rows, max64(chunks, 1));
  return min64(rows, ceil_div(even, CHUNK_ROW_MULTIPLE) * CHUNK_ROW_MULTIPLE);
}

/* Points `*used` at a copy with zeros after its classes, if it has too few. */
static bool pad_classes(const array **used, int64_t classes, global *copy) {
  const array *given = *used;
  if (!given || given->shape.dims[0] == classes)
    return true;
  gt_shape shape = given->shape;
  shape.dims[0] = classes;
  if (!global_allocate(copy, &shape, given->dtype, given->device))
    return false;
  const int64_t own = given->shape.dims[0];
  const array front = array_slice(&copy->local, 0, 0, own, 1);
  const array back = array_slice(&copy->local, 0, own, classes - own, 1);
  array_copy(&front, given);
  array_fill(&back, 0);
  *used = &copy->local;
  return true;
}

void project_in_chunks(const op_run *run, const array *summaries, const array *const *gradients) {
  const int64_t rows = array_count(run->in[LABELS]);
  const int64_t classes = run->in[WEIGHT]->shape.dims[0];
  const gt_dtype dtype = run->in[X]->dtype;
  const bool pads = dtype_is_half(dtype) && classes > CLASS_TILE && classes % HALVES_IN_VECTOR;
  const int64_t padded = pads ? ceil_div(classes, CLASS_TILE) * CLASS_TILE : classes;
  const int64_t most_rows =
      rows_in_chunk(rows, classes * (int64_t)gt_dtype_size(dtype), gradients[WEIGHT]);
  chunk c = {run, .weight = run->in[WEIGHT], .bias = run->in[BIAS]};
  global logits = {0};
  global bias_term = {0};
  global weight = {0};
  global bias = {0};
  if (pad_classes(&c.weight, padded, &weight) && pad_classes(&c.bias, padded, &bias) &&
      global_allocate(&logits, &GT_SHAPE(most_rows, padded), dtype, run->device) &&
      global_allocate(&bias_term, &GT_SHAPE(gradients[BIAS] != NULL, classes), dtype_compute(dtype),
                      run->device)) {
    do { /* once even with no rows, which zeros the weight's gradient */
      c.count = min64(most_rows, rows - c.first);
      c.x = rows_of(&c, array_rows(run->in[X]));
      c.padded = array_slice(&logits.local, 0, 0, c.count, 1);
      c.logits = array_slice(&c.padded, 1, 0, classes, 1);
      score(&c, summaries, gradients[X] || gradients[WEIGHT] || gradients[BIAS]);
      differentiate(&c, gradients, &bias_term.local);
      c.first += c.count;
    } while (c.first < rows);
  }
  global_release(&logits);
  global_release(&bias_term);
  global_release(&weight);
  global_release(&bias);
}
