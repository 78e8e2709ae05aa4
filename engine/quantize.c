#include "engine/quantize.h"

#include "engine/launch.h"
#include "fusion/fusion.h"

static const char QUANTIZE[] = "quantize";

static void run_reduce(const void *argument) {
  const reduce_args *args = argument;
  kernel_reduce(args->out->device, args);
}

/* The largest magnitude in each column of a matrix, or NULL after a failure. */
static storage *column_maxima(const array *in) {
  const int64_t columns = in->shape.dims[1];
  storage *found = storage_create(in->device, (size_t)columns * sizeof(float));
  if (!found)
    return NULL;
  const array out = array_dense(found->data, GT_F32, in->device, &GT_SHAPE(1, columns));
  if (launch("maximum", in->device, false, run_reduce, &(reduce_args){REDUCE_MAX_ABS, &out, in}))
    return found;
  storage_release(found);
  return NULL;
}

static bool travels(const maxima *m) {
  return m->own.shape.dims[0] > 1;
}

void maxima_begin(maxima *m, storage *own, int64_t count, const gt_layout *layout,
                  uint64_t lineage) {
  global *rows = &m->own;
  *rows = (global){.layout = *layout, .memory = storage_retain(own), .lineage = lineage};
  for (int d = 1; d < GT_MAX_DIMS; d++)
    rows->layout = layout_replace(rows->layout, GT_S(d), GT_S(0));
  rows->shape = GT_SHAPE(layout_shards(&rows->layout, 0), count);
  const box part = global_box(rows);
  rows->local = array_dense(own->data, GT_F32, own->device, &part.shape);
  if (!travels(m))
    return;
  const gt_layout whole = layout_replace(rows->layout, GT_S(0), GT_B);
  transfer_begin(&m->gather, rows, &whole, NULL,
                 &(boxing_cause){QUANTIZE, "the shards' maxima", true, .joins_axes = true});
  transfers_post(&m->gather, 1);
}

storage *maxima_finish(maxima *m) {
  if (!travels(m))
    return m->own.memory;
  global all;
  storage *merged = NULL;
  if (transfer_finish(&m->gather, &all) && global_compute(&all))
    merged = global_is_held(&all) ? column_maxima(&all.local) : storage_retain(m->own.memory);
  global_release(&all);
  global_release(&m->own);
  return merged;
}

static array rows_of(const global *dense) {
  return array_matrix(&dense->local, dense->local.shape.ndim - 1);
}

/* A copy's bytes, as a dense matrix with the last dimension first. */
static array columns_of(const global *copy) {
  const gt_shape *shape = &copy->local.shape;
  return array_dense(
      copy->local.data, GT_U8, copy->local.device,
      &GT_SHAPE(shape->dims[shape->ndim - 1], shape_span(shape, 0, shape->ndim - 1)));
}

static void promise_copy(global *copy, const global *source, bool transposed) {
  *copy = (global){.shape = source->shape, .layout = source->layout};
  global_promise(copy, &source->local.shape, GT_U8, source->local.device);
  const gt_shape *shape = &copy->local.shape;
  const int64_t last = shape->ndim - 1;
  for (int64_t d = 0; transposed && d <= last; d++)
    copy->local.stride[d] = shape_span(shape, d == last ? 0 : d + 1, last);
}

static bool create_copy(global *copy, const global *source, bool transposed) {
  promise_copy(copy, source, transposed);
  return storage_allocate(copy->memory, QUANTIZE) && global_compute(copy);
}

static void run_quantize(const void *argument) {
  const quantize_args *args = argument;
  kernel_quantize(args->in->device, args);
}

bool quantize_into(const quantized *into, const global *source, const float *maximum,
                   fp8_format format) {
  const array in = rows_of(source);
  const array plain = into->plain.memory ? rows_of(&into->plain) : in;
  const array transposed = into->transposed.memory ? columns_of(&into->transposed) : in;
  const quantize_args args = {.in = &in,
                              .plain = into->plain.memory ? &plain : NULL,
                              .transposed = into->transposed.memory ? &transposed : NULL,
                              .maximum = maximum,
                              .scale = into->scale.local.data,
                              .format = format};
  return !global_is_held(source) || launch(QUANTIZE, in.device, false, run_quantize, &args);
}

bool quantized_create_scale(global *scale, gt_placement placement) {
  const gt_layout everywhere = gt_layout_broadcast(placement);
  return global_create(scale, &GT_SCALAR, GT_F32, &everywhere);
}

bool quantized_transpose(global *value) {
  global made = {0};
  bool done = global_compute(value);
  if (!done || array_count(&value->local) == 0)
    return done;
  done = create_copy(&made, value, true);
  const array to = columns_of(&made);
  const array from = array_transpose(&value->local, 0, 1);
  done = done && launch_copy("transpose", &to, &from);
  made.lineage = value->lineage;
  global_release(value);
  *value = made;
  return done;
}

void quantized_release(quantized *parts) {
  global_release(&parts->plain);
  global_release(&parts->transposed);
  global_release(&parts->scale);
}

/* The maximum of this rank's part, from the kernel that computes it if that is possible. */
static storage *compute_and_measure(quantizing *q) {
  global *source = &q->source;
  storage *memory = source->memory;
  const bool is_all = array_bytes(&source->local) == memory->bytes;
  if (memory->recipe)
    memory->recipe->is_measured = is_all;
  if ((memory->recipe &&
       !storage_compute_for_tape(memory, q->copies & COPY_IS_SAVED ? &q->twin : NULL)) ||
      !global_compute(source))
    return NULL;
  if (is_all && memory->maximum) {
    storage *found = memory->maximum;
    memory->maximum = NULL;
    return found;
  }
  const array column = array_matrix(&source->local, source->local.shape.ndim);
  return global_is_held(source) ? column_maxima(&column) : storage_create(memory->device, 0);
}

bool quantize_begin(quantizing *q, const global *source, unsigned copies) {
  q->source = global_share(source);
  q->copies = copies;
  q->twin = NULL;
  storage *own = array_is_dense(&source->local) ||
                         global_copy_lazily(&q->source, source->local.dtype, ROW_MAJOR)
                     ? compute_and_measure(q)
                     : NULL;
  if (own) {
    maxima_begin(&q->maximum, own, 1, &source->layout, source->lineage);
    storage_release(own);
    return true;
  }
  storage_release(q->twin);
  global_release(&q->source);
  return false;
}

/* The storage that the transposed copy can be made from later, at no cost in memory, or NULL. */
static storage *kept_anyway(const quantizing *q) {
  storage *memory = q->source.memory;
  if (!(q->copies & COPY_IS_SAVED) || !fusion_lets_wait(&q->source.local) || memory->exposed ||
      array_count(&q->source.local) == 0)
    return NULL;
  return q->twin ? q->twin : memory->saved > 0 ? memory : NULL;
}

static void leave_pending(global *copy, const global *source, storage *from, storage *maximum) {
  global kept = global_share(source);
  global_rebase(&kept, from);
  promise_copy(copy, source, true);
  const array in = rows_of(&kept);
  const array scalar = array_dense(maximum->data, GT_F32, in.device, &GT_SCALAR);
  recipe r;
  recipe_begin(&r, QUANTIZE, in.device, false);
  r.kind = RECIPE_QUANTIZE;
  r.is_optional = true;
  r.out[0] = copy->memory;
  r.results[0] = columns_of(copy);
  recipe_add(&r, &in, from);
  recipe_add(&r, &scalar, maximum);
  recipe_wait(&r);
  global_release(&kept);
}

bool quantize_finish(quantizing *q, fp8_format format, quantized *made) {
  const global *source = &q->source;
  storage *maximum = maxima_finish(&q->maximum);
  storage *later = q->copies & COPY_TRANSPOSED && format == FP8_E4M3 ? kept_anyway(q) : NULL;
  const bool done =
      maximum &&
      (made->scale.memory || quantized_create_scale(&made->scale, source->layout.placement)) &&
      (made->plain.memory || !(q->copies & COPY_PLAIN) ||
       create_copy(&made->plain, source, false)) &&
      (later || !(q->copies & COPY_TRANSPOSED) || create_copy(&made->transposed, source, true)) &&
      quantize_into(made, source, maximum->data, format);
  if (done && later)
    leave_pending(&made->transposed, source, later, maximum);
  made->plain.lineage = made->transposed.lineage = made->scale.lineage = source->lineage;
  storage_release(maximum);
  storage_release(q->twin);
  global_release(&q->source);
  return done;
}
