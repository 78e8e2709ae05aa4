/* Sliding windows: the view of them, and the columns that a convolution multiplies. */
#include "ops/shaping/windows.h"

#include "runtime/options.h"

#include <inttypes.h>

bool window_list_read(const char *caller, const char *what, const gt_shape *list, int64_t axes,
                      int64_t least, int64_t fallback, int64_t *values) {
  if (list->ndim != 0 && list->ndim != 1 && list->ndim != axes)
    return gt_fail("%s: the %s needs one number, or one for each of %" PRId64 " dimensions", caller,
                   what, axes);
  for (int a = 0; a < axes; a++) {
    values[a] = list->ndim ? list->dims[list->ndim == 1 ? 0 : a] : fallback;
    if (values[a] < least || values[a] > LARGEST_WINDOW_OPTION)
      return gt_fail("%s: the %s must be from %" PRId64 " to %d, not %" PRId64, caller, what, least,
                     LARGEST_WINDOW_OPTION, values[a]);
  }
  return true;
}

bool sliding_read(const char *caller, const gt_shape *window, const gt_shape *stride,
                  const gt_shape *padding, const gt_shape *dilation, bool pools, sliding *axes) {
  int64_t lists[4][MOST_WINDOW_AXES];
  const int64_t count = window->ndim;
  if (count < 1 || count > MOST_WINDOW_AXES)
    return gt_fail("%s: a window has from 1 to %d dimensions", caller, MOST_WINDOW_AXES);
  if (!window_list_read(caller, "window", window, count, 1, 1, lists[0]) ||
      !window_list_read(caller, "stride", pools && !stride->ndim ? window : stride, count, 1, 1,
                        lists[1]) ||
      !window_list_read(caller, "padding", padding, count, 0, 0, lists[2]) ||
      !window_list_read(caller, "dilation", dilation, count, 1, 1, lists[3]))
    return false;
  for (int a = 0; a < count; a++)
    axes[a] = (sliding){lists[0][a], lists[1][a], lists[2][a], lists[3][a]};
  return true;
}

/* The indices that pick `count` windows of a dimension, as [windows, elements]. */
static gt_tensor window_places(const sliding *s, int64_t count, gt_tensor beside) {
  return gt_add(gt_unsqueeze(count_from(0, count, s->stride, beside), 1),
                count_from(0, s->size, s->dilation, beside));
}

gt_tensor windows_sum(gt_tensor windows, int64_t dim, const sliding *s, int64_t length) {
  windows = split_elsewhere("fold", windows, 3U << dim);
  if (gt_is_null(windows))
    return FAILED;
  gt_shape shape = gt_shape_of(windows);
  const int64_t count = shape.dims[dim];
  memmove(shape.dims + dim, shape.dims + dim + 1, (size_t)(--shape.ndim - dim) * sizeof(int64_t));
  shape.dims[dim] = max64(length + 2 * s->padding, (count - 1) * s->stride + sliding_span(s));
  gt_layout layout = gt_layout_of(windows);
  for (int64_t d = dim + 1; d < shape.ndim; d++)
    layout = layout_replace(layout, GT_S(d + 1), GT_S(d));
  gt_tensor indices[GT_MAX_DIMS] = {0};
  indices[dim] = window_places(s, count, windows);
  gt_tensor sum = gt_index_put(gt_zeros(shape, gt_dtype_of(windows), layout), indices, (int)dim + 1,
                               windows, GT_OPTIONS(gt_scatter_options, .combine = GT_COMBINE_SUM));
  return shape.dims[dim] == length
             ? sum
             : gt_pad(sum, dim, -s->padding, length + s->padding - shape.dims[dim], 0);
}

typedef struct unfolding {
  int64_t dim;
  sliding windows;
} unfolding;

static bool unfold_infer(const op_call *call, layout_rule *rule) {
  const unfolding *u = call->attributes;
  rule_operand *in = &rule->in[0];
  rule_operand *out = &rule->out[0];
  operand_number_factors(in);
  in->factors[u->dim] = 0;
  operand_follow(out, in);
  out->shape.dims[u->dim] = (in->shape.dims[u->dim] - u->windows.size) / u->windows.stride + 1;
  out->shape.dims[out->shape.ndim++] = u->windows.size;
  rule_split_elsewhere(rule);
  return true;
}

static bool unfold_view(const op_run *run, array *out) {
  const unfolding *u = run->attributes;
  out->data = run->in[0]->data;
  memcpy(out->stride, run->in[0]->stride, sizeof out->stride);
  out->stride[out->shape.ndim - 1] = out->stride[u->dim];
  out->stride[u->dim] *= u->windows.stride;
  return true;
}

/* Moves the windows' elements from the end to just after the windows. */
static gt_tensor beside_windows(gt_tensor unfolded, int64_t dim) {
  gt_dims order = {.ndim = gt_shape_of(unfolded).ndim};
  for (int d = 0; d < order.ndim; d++)
    order.dims[d] = d - (d > dim);
  order.dims[dim + 1] = order.ndim - 1;
  return gt_permute(unfolded, order);
}

static bool unfold_write_back(const void *attributes, gt_tensor view, gt_tensor base,
                              const int64_t *start, gt_tensor source) {
  (void)view;
  const unfolding *u = attributes;
  const gt_shape written = gt_shape_of(source);
  const int64_t last = written.ndim - 1;
  sliding part = u->windows;
  part.size = written.dims[last];
  for (int d = 0; d < last; d++)
    if (d != u->dim && written.dims[d] != gt_size(base, d))
      base = gt_slice(base, d, start[d], start[d] + written.dims[d], 1);
  gt_tensor indices[GT_MAX_DIMS] = {0};
  indices[u->dim] = gt_add(window_places(&part, written.dims[u->dim], base),
                           gt_integer(start[u->dim] * part.stride + start[last]));
  return !gt_is_null(gt_index_put(base, indices, (int)u->dim + 1, beside_windows(source, u->dim),
                                  GT_OPTIONS(gt_scatter_options, .in_place = true)));
}

static void unfold_backward(op_backward *pass) {
  const unfolding *u = pass->attributes;
  pass->din[0] = windows_sum(beside_windows(pass->dout[0], u->dim), u->dim, &u->windows,
                             pass->input[0].shape.dims[u->dim]);
}

static const op UNFOLD = {.name = "unfold",
                          .operands = "x",
                          .inputs = 1,
                          .attribute_bytes = sizeof(unfolding),
                          .planned_bytes = sizeof(unfolding),
                          .compared_bytes = sizeof(unfolding),
                          .linear = "0",
                          .rule_text = EXCHANGES,
                          .infer = unfold_infer,
                          .view = unfold_view,
                          .write_back = unfold_write_back,
                          .backward = unfold_backward};

gt_tensor gt_unfold(gt_tensor x, int64_t dim, int64_t size, int64_t step) {
  unfolding u = {dim, {size, step, 0, 1}};
  const op_call call = {.op = &UNFOLD, .in = {x}, .attributes = &u};
  if (!handle_resolve("unfold", x) || !dim_resolve("unfold", gt_shape_of(x).ndim, &u.dim))
    return FAILED;
  const int64_t length = gt_size(x, u.dim);
  if (size < 0 || size > length || step < 1 || gt_shape_of(x).ndim == GT_MAX_DIMS) {
    op_refuse(&call, NULL,
              "it needs a positive step, fewer than %d dimensions, and a window that fits in "
              "dimension %d, not one of %" PRId64,
              GT_MAX_DIMS, (int)u.dim, size);
    return FAILED;
  }
  u.windows.stride = min64(step, length + 1);
  return op_apply(&call);
}

gt_tensor windows_of(gt_tensor x, int64_t dim, const sliding *s) {
  x = split_elsewhere("unfold", x, 1U << dim);
  x = s->padding ? gt_pad(x, dim, s->padding, s->padding, 0) : x;
  x = gt_unfold(x, dim, sliding_span(s), s->stride);
  return s->dilation > 1 ? gt_slice(x, -1, 0, INT64_MAX, s->dilation) : x;
}

typedef struct patching {
  gt_shape window, image;
  const gt_window_options *options;
} patching;

/* Sets the number of windows down and across an image. */
static bool place_patches(const op_call *call, const int64_t *image, sliding *axes,
                          int64_t *counts) {
  const patching *p = call->attributes;
  const char *caller = call->op->name;
  gt_window_options o;
  if (p->window.ndim != 2)
    return gt_fail("%s: the window needs a height and a width", caller);
  if (!options_read(caller, &o, sizeof o, p->options) ||
      !sliding_read(caller, &p->window, &o.stride, &o.padding, &o.dilation, false, axes))
    return false;
  for (int a = 0; a < 2; a++) {
    const int64_t room = image[a] + 2 * axes[a].padding - sliding_span(&axes[a]);
    if (room < 0)
      return op_refuse(call, NULL,
                       "the window, with its dilation, is larger than the padded image");
    counts[a] = room / axes[a].stride + 1;
  }
  return true;
}

static bool to_columns_compose(const op_call *call, const gt_dtype *dtypes, gt_tensor *outputs) {
  (void)dtypes;
  const gt_shape shape = gt_shape_of(call->in[0]);
  sliding axes[2] = {0};
  int64_t counts[2] = {0};
  if (shape.ndim != 4)
    return op_refuse(call, "Use gt_unsqueeze", "x must be [N, C, H, W]");
  if (!place_patches(call, shape.dims + 2, axes, counts))
    return false;
  gt_tensor x = split_elsewhere("image_to_columns", call->in[0], 3U << 2);
  x = windows_of(windows_of(x, 2, &axes[0]), 3, &axes[1]);
  x = gt_contiguous(gt_permute(x, GT_DIMS(0, 1, 4, 5, 2, 3)));
  if (gt_is_null(x))
    return false;
  outputs[0] = gt_reshape(x, GT_SHAPE(shape.dims[0], shape.dims[1] * axes[0].size * axes[1].size,
                                      counts[0] * counts[1]));
  return true;
}

static bool to_image_compose(const op_call *call, const gt_dtype *dtypes, gt_tensor *outputs) {
  (void)dtypes;
  const patching *p = call->attributes;
  const gt_shape shape = gt_shape_of(call->in[0]);
  sliding axes[2] = {0};
  int64_t counts[2] = {0};
  int64_t image[2] = {0};
  if (!window_list_read("columns_to_image", "image's size", &p->image, 2, 1, 0, image) ||
      !place_patches(call, image, axes, counts))
    return false;
  const int64_t patch = max64(axes[0].size * axes[1].size, 1);
  if (shape.ndim != 3 || shape.dims[1] % patch || shape.dims[2] != counts[0] * counts[1])
    return op_refuse(call, NULL, "the columns must be [N, C * %" PRId64 ", %" PRId64 "]", patch,
                     counts[0] * counts[1]);
  gt_tensor x = gt_reshape(call->in[0], GT_SHAPE(shape.dims[0], shape.dims[1] / patch, axes[0].size,
                                                 axes[1].size, counts[0], counts[1]));
  x = windows_sum(gt_permute(x, GT_DIMS(0, 1, 4, 2, 5, 3)), 2, &axes[0], image[0]);
  outputs[0] = windows_sum(x, 3, &axes[1], image[1]);
  return true;
}

#define PATCH_RULE "keeps a split of the batch, and an even one of the channels"
static const op TO_COLUMNS = {
    COMPOSED("image_to_columns", "x", 1, 1, to_columns_compose, PATCH_RULE)};
static const op TO_IMAGE = {
    COMPOSED("columns_to_image", "columns", 1, 1, to_image_compose, PATCH_RULE)};

gt_tensor gt_image_to_columns(gt_tensor x, gt_shape window, const gt_window_options *options) {
  const patching p = {window, .options = options};
  return op_apply(&(op_call){.op = &TO_COLUMNS, .in = {x}, .attributes = &p});
}

gt_tensor gt_columns_to_image(gt_tensor columns, gt_shape image, gt_shape window,
                              const gt_window_options *options) {
  const patching p = {window, image, options};
  return op_apply(&(op_call){.op = &TO_IMAGE, .in = {columns}, .attributes = &p});
}
