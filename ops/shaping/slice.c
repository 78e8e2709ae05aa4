/* Taking part of a dimension, and the reverse: placing a tensor within a longer one. */
#include "ops/shaping/compose.h"

#include <inttypes.h>

/* Element i of the shorter tensor is element start + i * step of the longer. */
typedef struct stretch {
  int64_t dim, length; /* of the output */
  int64_t moves, fills_zero;
  int64_t start, step; /* the plan does not depend on these or the rest */
  double fill;
} stretch;

static bool stretch_infer(const op_call *call, layout_rule *rule) {
  const stretch *s = call->attributes;
  operand_number_factors(&rule->in[0]);
  if (s->moves || s->length != rule->in[0].shape.dims[s->dim])
    rule->in[0].factors[s->dim] = 0;
  operand_follow(&rule->out[0], &rule->in[0]);
  rule->out[0].shape.dims[s->dim] = s->length;
  rule->realigned[s->dim] = GT_S(s->dim);
  rule->linear[0] = s->fills_zero ? INPUT(0) : 0;
  return true;
}

#define STRETCH(op_name, rule)                                                                     \
  .name = (op_name), .operands = "x", .inputs = 1, .attribute_bytes = sizeof(stretch),             \
  .planned_bytes = offsetof(stretch, start), .compared_bytes = sizeof(stretch),                    \
  .rule_text = (rule), .infer = stretch_infer

static gt_tensor apply(const op *definition, gt_tensor x, stretch s) {
  s.moves = s.start != 0;
  s.fills_zero = s.fill == 0;
  return op_apply(&(op_call){.op = definition, .in = {x}, .attributes = &s});
}

/* How many elements of a pad's input go before this position of its output. */
static int64_t placed_before(const op_run *run, int64_t position) {
  const stretch *s = run->attributes;
  return min64(ceil_div(max64(position - s->start, 0), s->step), run->in_shape->dims[s->dim]);
}

static box pad_needs(const op_run *run, int input, const box *part) {
  (void)input;
  const int64_t dim = ((const stretch *)run->attributes)->dim;
  box needed = *part;
  needed.offset[dim] = placed_before(run, part->offset[dim]);
  needed.shape.dims[dim] =
      placed_before(run, part->offset[dim] + part->shape.dims[dim]) - needed.offset[dim];
  return needed;
}

/* Where this rank's part of a pad's input starts in its part of the output. */
static int64_t local_start(const op_run *run) {
  const stretch *s = run->attributes;
  return s->start + run->in_box->offset[s->dim] * s->step - run->out_box->offset[s->dim];
}

/* A pad's start may be negative, and its input may overhang the end. */
static void pad_describe(const op_run *run, recipe *r) {
  const stretch *s = run->attributes;
  int64_t room = run->out[0]->shape.dims[s->dim];
  int64_t first = local_start(run);
  int64_t skipped = max64(-first, 0);
  int64_t start = max64(first, 0);
  int64_t count = min64(run->in[0]->shape.dims[s->dim] - skipped, ceil_div(room - start, s->step));
  r->kind = RECIPE_JOIN;
  r->dim = s->dim;
  r->fill = s->fill;
  if (count <= 0)
    return;
  const array from = array_slice(run->in[0], s->dim, skipped, count, 1);
  recipe_operand *piece = describe_input(r, run, 0, &from);
  piece->start = start;
  piece->step = s->step;
}

static void pad_backward(op_backward *pass) {
  const stretch *s = pass->attributes;
  int64_t after = s->length - s->start - pass->input[0].shape.dims[s->dim];
  pass->din[0] = gt_pad(pass->dout[0], s->dim, -s->start, -after, 0);
}

static const op PAD = {STRETCH("pad", REALIGNS "; linear if the value is 0"),
                       .needs = pad_needs,
                       .describe = pad_describe,
                       .inlines = INPUT(0),
                       .strided = true,
                       .backward = pad_backward};
static const op SLICE_BACKWARD = {STRETCH("slice_backward", NULL),
                                  .needs = pad_needs,
                                  .describe = pad_describe,
                                  .inlines = INPUT(0),
                                  .strided = true,
                                  .internal = true};

static bool dim_exists(const char *caller, gt_tensor x, int64_t *dim) {
  return handle_resolve(caller, x) && dim_resolve(caller, gt_shape_of(x).ndim, dim);
}

gt_tensor gt_pad(gt_tensor x, int64_t dim, int64_t before, int64_t after, double value) {
  const int64_t farthest = (int64_t)1 << 60;
  if (!dim_exists("pad", x, &dim))
    return FAILED;
  int64_t size = gt_size(x, dim);
  if (max64(before, after) > farthest || min64(before, after) < -farthest ||
      size + before + after < 0) {
    op_refuse(&(op_call){.op = &PAD, .in = {x}}, NULL,
              "%" PRId64 " before and %" PRId64 " after leave dimension %d no valid size", before,
              after, (int)dim);
    return FAILED;
  }
  return apply(
      &PAD, x,
      (stretch){
          .dim = dim, .length = size + before + after, .start = before, .step = 1, .fill = value});
}

static box slice_needs(const op_run *run, int input, const box *part) {
  (void)input;
  const stretch *s = run->attributes;
  box needed = *part;
  needed.offset[s->dim] = s->start + part->offset[s->dim] * s->step;
  needed.shape.dims[s->dim] = (part->shape.dims[s->dim] - 1) * s->step + 1;
  return needed;
}

static bool slice_view(const op_run *run, array *out) {
  const stretch *s = run->attributes;
  int64_t first = s->start + run->out_box->offset[s->dim] * s->step - run->in_box->offset[s->dim];
  *out = array_slice(run->in[0], s->dim, first, out->shape.dims[s->dim], s->step);
  return true;
}

/* A region has no gaps, so the elements that a step skips are written as they are. */
static gt_tensor fill_gaps(const stretch *s, gt_tensor base, const int64_t *start,
                           gt_tensor source) {
  const gt_shape shape = gt_shape_of(source);
  const int64_t span = (shape.dims[s->dim] - 1) * s->step + 1;
  const gt_tensor step = gt_integer(s->step);
  gt_shape along = shape;
  for (int d = 0; d < shape.ndim; d++) {
    base = gt_slice(base, d, start[d], start[d] + (d == s->dim ? span : shape.dims[d]), 1);
    along.dims[d] = d == s->dim ? span : 1;
  }
  gt_tensor place =
      gt_arange(0, (double)span, 1, GT_F64, gt_layout_broadcast(gt_layout_of(source).placement));
  gt_tensor index = gt_cast(gt_div(gt_add(place, gt_scalar(0.5)), step), GT_I64);
  return gt_where(gt_reshape(gt_eq(gt_mul(index, step), place), along),
                  gt_index_select(as_dtype(source, gt_dtype_of(base)), s->dim, index), base);
}

static bool slice_write_back(const void *attributes, gt_tensor view, gt_tensor base,
                             const int64_t *start, gt_tensor source) {
  const stretch *s = attributes;
  int64_t moved[GT_MAX_DIMS];
  memcpy(moved, start, (size_t)gt_shape_of(view).ndim * sizeof *start);
  moved[s->dim] = s->start + start[s->dim] * s->step;
  bool has_gaps = s->step > 1 && gt_size(source, s->dim) > 1;
  return gt_write(base, moved, has_gaps ? fill_gaps(s, base, moved, source) : source);
}

static void add_to_slice(const op_run *run) {
  const stretch *s = run->attributes;
  const array *term = run->in[0];
  if (!run->accumulate)
    array_fill(run->out[0], 0);
  if (array_count(term) == 0)
    return;
  const array sum =
      array_slice(run->out[0], s->dim, local_start(run), term->shape.dims[s->dim], s->step);
  kernel_map(run->device, &(map_args){.function = MAP_ADD,
                                      .compute = dtype_compute(sum.dtype),
                                      .out = &sum,
                                      .in = {{.array = &sum}, {.array = term}}});
}

static const op THIN_SLICE_BACKWARD = {STRETCH("slice_backward", NULL),
                                       .needs = pad_needs,
                                       .run = add_to_slice,
                                       .strided = true,
                                       .accumulates = true,
                                       .internal = true};

/* The gradients of a few thick slices are padded, which fuses with their sum. That would cost the
 * whole tensor for each of many thin ones, so those are added where they belong. */
static void slice_backward(op_backward *pass) {
  const int64_t most_thick_slices = 8;
  stretch s = *(const stretch *)pass->attributes;
  const int64_t taken = s.length;
  s.length = pass->input[0].shape.dims[s.dim];
  if (taken == s.length)
    pass->din[0] = pass->dout[0];
  else if (taken >= ceil_div(s.length, most_thick_slices))
    pass->din[0] = apply(&SLICE_BACKWARD, pass->dout[0], s);
  else
    pass->din[0] = op_apply(&(op_call){.op = &THIN_SLICE_BACKWARD,
                                       .in = {as_dtype(pass->dout[0], pass->input[0].dtype)},
                                       .attributes = &s,
                                       .accumulate = pass->existing[0]});
}

static const op SLICE = {
    STRETCH("slice", REALIGNS "; linear"), .needs = slice_needs,       .view = slice_view,
    .write_back = slice_write_back,        .backward = slice_backward, .narrow_gradient = true};

static int64_t clip_position(int64_t position, int64_t size) {
  return position < 0 ? max64(position + size, 0) : min64(position, size);
}

gt_tensor gt_slice(gt_tensor x, int64_t dim, int64_t start, int64_t end, int64_t step) {
  if (!dim_exists("slice", x, &dim))
    return FAILED;
  if (step <= 0) {
    gt_fail("slice: the step must be positive, not %" PRId64, step);
    return FAILED;
  }
  int64_t size = gt_size(x, dim);
  start = clip_position(start, size);
  step = min64(step, max64(size, 1));
  int64_t length = ceil_div(max64(clip_position(end, size) - start, 0), step);
  gt_tensor part =
      apply(&SLICE, x, (stretch){.dim = dim, .length = length, .start = start, .step = step});
  return step == 1 ? with_origin_of(x, part, dim, start) : part;
}

bool gt_split(gt_tensor x, int64_t dim, const int64_t *lengths, int count, gt_tensor *parts) {
  for (int i = 0; parts && i < count; i++)
    parts[i] = FAILED;
  if (!dim_exists("split", x, &dim))
    return false;
  if (count < 1 || !lengths || !parts)
    return gt_fail("split: it needs one length at least, and room for the parts");
  int64_t left = gt_size(x, dim);
  for (int i = 0; i < count && left >= 0; i++)
    left = lengths[i] < 0 ? -1 : left - lengths[i];
  if (left != 0)
    return gt_fail("split: the lengths must be 0 or more and add up to %" PRId64, gt_size(x, dim));
  bool done = true;
  int64_t start = 0;
  for (int i = 0; done && i < count; start += lengths[i++]) {
    parts[i] = gt_slice(x, dim, start, start + lengths[i], 1);
    done = !gt_is_null(parts[i]);
  }
  return done;
}
