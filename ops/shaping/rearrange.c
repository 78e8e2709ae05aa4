/* Copies that put elements in another order, or repeat them. */
#include "ops/shaping/compose.h"

#include <inttypes.h>

/* A composite may not give its input itself. */
static bool give_copy(const op_call *call, gt_tensor result, gt_tensor *outputs) {
  outputs[0] = result.id == call->in[0].id ? gt_contiguous(result) : result;
  return true;
}

static bool flip_compose(const op_call *call, const gt_dtype *dtypes, gt_tensor *outputs) {
  (void)dtypes;
  const dim_set dims = *(const dim_set *)call->attributes;
  const gt_shape shape = gt_shape_of(call->in[0]);
  gt_tensor x = split_elsewhere("flip", call->in[0], dims);
  for (int d = 0; d < shape.ndim; d++)
    if (dim_set_has(dims, d) && shape.dims[d] > 1)
      x = gt_index_select(x, d, count_from(shape.dims[d] - 1, shape.dims[d], -1, call->in[0]));
  return give_copy(call, x, outputs);
}

static void flip_backward(op_backward *pass) {
  pass->din[0] =
      op_apply(&(op_call){.op = pass->op, .in = {pass->dout[0]}, .attributes = pass->attributes});
}

static const op FLIP = {COMPOSED("flip", "x", 1, 1, flip_compose, EXCHANGES),
                        .attribute_bytes = sizeof(dim_set), .backward = flip_backward};

gt_tensor gt_flip(gt_tensor x, gt_dims dims) {
  dim_set set = 0;
  if (!dims_of("flip", x, &dims, &set))
    return FAILED;
  return op_apply(&(op_call){.op = &FLIP, .in = {x}, .attributes = &set});
}

/* The attribute is each dimension's shift, which is less than its size. */
static bool roll_compose(const op_call *call, const gt_dtype *dtypes, gt_tensor *outputs) {
  (void)dtypes;
  const gt_shape *shifts = call->attributes;
  gt_tensor x = call->in[0];
  for (int d = 0; d < shifts->ndim; d++) {
    const int64_t cut = -shifts->dims[d];
    if (cut)
      x = gt_concat((gt_tensor[]){gt_slice(x, d, cut, INT64_MAX, 1), gt_slice(x, d, 0, cut, 1)}, 2,
                    d);
  }
  return give_copy(call, x, outputs);
}

static void roll_backward(op_backward *pass) {
  gt_shape shifts = *(const gt_shape *)pass->attributes;
  for (int d = 0; d < shifts.ndim; d++)
    shifts.dims[d] = -shifts.dims[d];
  pass->din[0] = op_apply(&(op_call){.op = pass->op, .in = {pass->dout[0]}, .attributes = &shifts});
}

static const op ROLL = {COMPOSED("roll", "x", 1, 1, roll_compose, "as slice and concat"),
                        .attribute_bytes = sizeof(gt_shape), .backward = roll_backward};

gt_tensor gt_roll(gt_tensor x, gt_shape shifts, gt_dims dims) {
  if (!handle_resolve("roll", x))
    return FAILED;
  if (shifts.ndim != dims.ndim || dims.ndim < 0 || dims.ndim > GT_MAX_DIMS) {
    gt_fail("roll: it needs one shift for each dimension that is listed");
    return FAILED;
  }
  const gt_shape shape = gt_shape_of(x);
  gt_shape total = {.ndim = shape.ndim};
  for (int i = 0; i < dims.ndim; i++) {
    int64_t dim = dims.dims[i];
    if (!dim_resolve("roll", shape.ndim, &dim))
      return FAILED;
    const int64_t size = max64(shape.dims[dim], 1);
    total.dims[dim] = (total.dims[dim] + shifts.dims[i] % size) % size;
  }
  return op_apply(&(op_call){.op = &ROLL, .in = {x}, .attributes = &total});
}

/* Repeats the whole of a dimension, or with `each` its slices one by one. */
static gt_tensor repeat_along(gt_tensor x, int64_t dim, int64_t times, bool each) {
  gt_tensor spread = gt_unsqueeze(x, dim + each);
  if (gt_is_null(spread))
    return FAILED;
  gt_shape shape = gt_shape_of(x);
  gt_shape wide = gt_shape_of(spread);
  wide.dims[dim + each] = times;
  gt_tensor copies = gt_contiguous(gt_expand(spread, wide));
  if (gt_is_null(copies))
    return FAILED;
  shape.dims[dim] *= times;
  return gt_reshape(copies, shape);
}

static bool repeat_compose(const op_call *call, const gt_dtype *dtypes, gt_tensor *outputs) {
  (void)dtypes;
  const gt_shape *times = call->attributes;
  gt_tensor x = call->in[0];
  if (!shape_check("repeat", times))
    return false;
  const int64_t added = times->ndim - gt_shape_of(x).ndim;
  if (added < 0)
    return op_refuse(call, NULL, "%s lacks a count for some dimension", shape_text(times).text);
  dim_set dims = 0;
  for (int64_t d = added; d < times->ndim; d++)
    dims |= (dim_set)(times->dims[d] != 1) << (d - added);
  x = split_elsewhere("repeat", x, dims);
  for (int64_t d = times->ndim - 1; d >= added; d--)
    x = times->dims[d] == 1 ? x : repeat_along(x, d - added, times->dims[d], false);
  gt_shape shape = *times;
  for (int64_t d = added; d < times->ndim; d++)
    shape.dims[d] = -1;
  return give_copy(call, added ? gt_contiguous(gt_expand(x, shape)) : x, outputs);
}

static const op REPEAT = {COMPOSED("repeat", "x", 1, 1, repeat_compose, EXCHANGES)};

gt_tensor gt_repeat(gt_tensor x, gt_shape times) {
  return op_apply(&(op_call){.op = &REPEAT, .in = {x}, .attributes = &times});
}

typedef struct interleaving {
  int64_t dim, times, length;
} interleaving;

static bool interleave_compose(const op_call *call, const gt_dtype *dtypes, gt_tensor *outputs) {
  interleaving how = *(const interleaving *)call->attributes;
  gt_tensor x = call->in[0];
  gt_tensor times = call->in[1];
  if (!dim_resolve("repeat_interleave", gt_shape_of(x).ndim, &how.dim))
    return false;
  const int64_t size = gt_size(x, how.dim);
  if (!dtypes[1]) {
    if (how.times < 0)
      return op_refuse(call, NULL, "a count cannot be negative");
    const gt_layout layout = gt_layout_of(x);
    if (size % layout_shards(&layout, how.dim))
      x = split_elsewhere("repeat_interleave", x, 1U << how.dim);
    outputs[0] = repeat_along(x, how.dim, how.times, true);
    return true;
  }
  const gt_shape given = gt_shape_of(times);
  if (!dtype_is_index(dtypes[1]) || given.ndim > 1 ||
      (shape_count(&given) != 1 && shape_count(&given) != size))
    return op_refuse(call, NULL, "it needs one i32 or i64 count, or one for each of %" PRId64,
                     size);
  times = gt_expand(convert_layout("repeat_interleave", times, everywhere(x)), GT_SHAPE(size));
  if (how.length < 0) {
    const double total = gt_item(gt_sum(times, GT_ALL_DIMS, false));
    if (!(total < 0x1p62) || gt_item(gt_any(gt_lt(times, gt_integer(0)), GT_ALL_DIMS, false)) != 0)
      return op_refuse(call, NULL, "a count is negative, or too large");
    how.length = (int64_t)total;
  }
  /* A position comes from the slice after all those that have ended by then. */
  gt_tensor ends = gt_cumsum(times, 0);
  gt_tensor marks = gt_zeros(GT_SHAPE(min64(how.length, INT64_MAX - 1) + 1), GT_I64, everywhere(x));
  marks = gt_scatter_add(marks, 0, ends, gt_scalar(1));
  outputs[0] = gt_index_select(split_elsewhere("repeat_interleave", x, 1U << how.dim), how.dim,
                               gt_cumsum(gt_slice(marks, 0, 0, -1, 1), 0));
  return true;
}

static const op REPEAT_INTERLEAVE = {
    COMPOSED("repeat_interleave", "x,times", 1, 2, interleave_compose,
             "one count keeps an even split of the dimension; any other moves to another")};

gt_tensor gt_repeat_interleave(gt_tensor x, gt_tensor times, int64_t dim, int64_t length) {
  const bool is_number = times.id == HANDLE_INTEGER;
  const interleaving how = {dim, (int64_t)times.payload, length};
  if (!is_number && !handle_resolve("repeat_interleave", times))
    return FAILED;
  return op_apply(&(op_call){
      .op = &REPEAT_INTERLEAVE, .in = {x, is_number ? GT_NONE : times}, .attributes = &how});
}

typedef struct extension {
  int64_t dim, before, after;
  gt_edge edge;
} extension;

static bool extend_compose(const op_call *call, const gt_dtype *dtypes, gt_tensor *outputs) {
  (void)dtypes;
  extension e = *(const extension *)call->attributes;
  const int64_t farthest = (int64_t)1 << 50;
  gt_tensor x = call->in[0];
  if (!dim_resolve("extend", gt_shape_of(x).ndim, &e.dim))
    return false;
  if ((unsigned)e.edge > GT_EDGE_CIRCULAR)
    return gt_fail("extend: %d is not a kind of edge", e.edge);
  if (e.edge == GT_EDGE_CIRCULAR && min64(e.before, e.after) < 0) { /* what is cut does not wrap */
    x = gt_pad(x, e.dim, min64(e.before, 0), min64(e.after, 0), 0);
    e = (extension){e.dim, max64(e.before, 0), max64(e.after, 0), e.edge};
  }
  const int64_t size = gt_size(x, e.dim);
  const int64_t most = e.edge == GT_EDGE_REPLICATE && size ? farthest
                       : e.edge == GT_EDGE_REFLECT         ? max64(size - 1, 0)
                                                           : size;
  if (max64(e.before, e.after) > most || min64(e.before, e.after) < -farthest ||
      size + e.before + e.after < 0)
    return op_refuse(call, NULL,
                     "dimension %d cannot take %" PRId64 " before and %" PRId64
                     " after; the most is %" PRId64,
                     (int)e.dim, e.before, e.after, most);
  const gt_tensor last = gt_integer(size - 1);
  gt_tensor place = count_from(-e.before, size + e.before + e.after, 1, x);
  if (e.edge == GT_EDGE_REFLECT)
    place = gt_sub(last, gt_abs(gt_sub(last, gt_abs(place))));
  else if (e.edge == GT_EDGE_REPLICATE)
    place = gt_clamp(place, gt_integer(0), last);
  else
    place = gt_where(gt_gt(place, last), gt_sub(place, gt_integer(size)), place);
  gt_tensor indices[GT_MAX_DIMS] = {0};
  indices[e.dim] = place;
  outputs[0] = gt_index(split_elsewhere("extend", x, 1U << e.dim), indices, (int)e.dim + 1);
  return true;
}

static const op EXTEND = {COMPOSED("extend", "x", 1, 1, extend_compose, EXCHANGES)};

gt_tensor gt_extend(gt_tensor x, int64_t dim, int64_t before, int64_t after, gt_edge edge) {
  const extension e = {dim, before, after, edge};
  return op_apply(&(op_call){.op = &EXTEND, .in = {x}, .attributes = &e});
}

enum { SHUFFLE, UNSHUFFLE };

static bool pixel_compose(const op_call *call, const gt_dtype *dtypes, gt_tensor *outputs) {
  (void)dtypes;
  const int64_t r = *(const int64_t *)call->attributes;
  const bool shuffles = call->op->variant == SHUFFLE;
  gt_shape shape = gt_shape_of(call->in[0]);
  const int64_t at = shape.ndim - 3;
  if (at < 0 || shape.ndim > GT_MAX_DIMS - 2 || r < 1 || r > INT32_MAX)
    return op_refuse(call, NULL, "it needs from 3 to %d dimensions, and a positive factor",
                     GT_MAX_DIMS - 2);
  const int64_t *last = shape.dims + at;
  if (shuffles ? last[0] % (r * r) : last[1] % r || last[2] % r)
    return op_refuse(call, NULL, "the factor %" PRId64 " does not suit the %s", r,
                     shuffles ? "channels, which its square must divide" : "height and width");
  const int64_t c = shuffles ? last[0] / (r * r) : last[0];
  const int64_t h = shuffles ? last[1] : last[1] / r;
  const int64_t w = shuffles ? last[2] : last[2] / r;
  const int64_t parts[][5] = {{c, r, r, h, w}, {c, h, r, w, r}};
  const int64_t orders[][5] = {{0, 3, 1, 4, 2}, {0, 2, 4, 1, 3}};
  const int64_t wholes[][3] = {{c, h * r, w * r}, {c * r * r, h, w}};
  gt_shape apart = shape;
  gt_dims order = {.ndim = apart.ndim += 2};
  for (int d = 0; d < apart.ndim; d++) {
    apart.dims[d] = d < at ? shape.dims[d] : parts[!shuffles][d - at];
    order.dims[d] = d < at ? d : at + orders[!shuffles][d - at];
  }
  memcpy(shape.dims + at, wholes[!shuffles], sizeof wholes[0]);
  outputs[0] = gt_reshape(gt_contiguous(gt_permute(gt_reshape(call->in[0], apart), order)), shape);
  return true;
}

#define PIXEL_OP(op_name, kind)                                                                    \
  { COMPOSED(op_name, "x", 1, 1, pixel_compose, "as reshape and permute"), .variant = (kind) }
static const op PIXEL_SHUFFLE = PIXEL_OP("pixel_shuffle", SHUFFLE);
static const op PIXEL_UNSHUFFLE = PIXEL_OP("pixel_unshuffle", UNSHUFFLE);

gt_tensor gt_pixel_shuffle(gt_tensor x, int64_t scale) {
  return op_apply(&(op_call){.op = &PIXEL_SHUFFLE, .in = {x}, .attributes = &scale});
}

gt_tensor gt_pixel_unshuffle(gt_tensor x, int64_t scale) {
  return op_apply(&(op_call){.op = &PIXEL_UNSHUFFLE, .in = {x}, .attributes = &scale});
}
