/* Interpolation, and pooling over one, two or three dimensions. */
#include "kernels/resample.h"
#include "ops/shaping/windows.h"
#include "runtime/options.h"
#include "runtime/order.h"

#include <inttypes.h>

/* An op with fewer axes leaves the first ones as they are. */
typedef struct resampling {
  int64_t transposed;
  int64_t sizes[RESAMPLED_AXES];      /* of the result */
  resample_axis axes[RESAMPLED_AXES]; /* the plan does not depend on these */
} resampling;

static bool resample_infer(const op_call *call, layout_rule *rule) {
  const resampling *r = call->attributes;
  rule_operand *out = &rule->out[0];
  rule->in[0].factors[0] = 'n';
  rule->in[0].factors[1] = 'c';
  operand_follow(out, &rule->in[0]);
  for (int64_t d = 2; d < out->shape.ndim; d++)
    out->shape.dims[d] = r->sizes[d + RESAMPLED_AXES - out->shape.ndim];
  rule_split_elsewhere(rule);
  return true;
}

/* The kernels need only the shape, since the array is packed. */
static array as_volumes(const array *a) {
  array volumes = *a;
  volumes.shape = GT_SHAPE(a->shape.dims[0], a->shape.dims[1], 1, 1, 1);
  for (int64_t d = 2; d < a->shape.ndim; d++)
    volumes.shape.dims[d + volumes.shape.ndim - a->shape.ndim] = a->shape.dims[d];
  return volumes;
}

static void resample_run(const op_run *run) {
  const resampling *r = run->attributes;
  const array to = as_volumes(run->out[0]);
  const array from = as_volumes(run->in[0]);
  resample_args args = {&to, &from, .channels_last = run->op->channels_last != 0,
                        .transposed = r->transposed != 0};
  memcpy(args.axes, r->axes, sizeof args.axes);
  kernel_resample(run->device, &args);
}

static gt_tensor resample(gt_tensor x, resampling r);

static void resample_backward(op_backward *pass) {
  resampling r = *(const resampling *)pass->attributes;
  r.transposed = true;
  pass->din[0] = resample(pass->dout[0], r);
}

#define RESAMPLING_OP(op_name)                                                                     \
  .name = (op_name), .operands = "x", .inputs = 1, .internal = true,                               \
  .attribute_bytes = sizeof(resampling), .planned_bytes = offsetof(resampling, axes),              \
  .compared_bytes = sizeof(resampling)
#define RESAMPLE_OP                                                                                \
  RESAMPLING_OP("resample"), .linear = "0", .infer = resample_infer, .run = resample_run,          \
                             .backward = resample_backward

/* One for each order of memory, which the result takes from x. */
static const op RESAMPLE[] = {{RESAMPLE_OP}, {RESAMPLE_OP, .channels_last = INPUT(0) | OUTPUT(0)}};

static gt_tensor resample(gt_tensor x, resampling r) {
  const tensor *t = handle_resolve("resample", x);
  if (!t)
    return FAILED;
  double in = (double)t->value.shape.dims[1];
  double out = in;
  for (int a = 0; a < RESAMPLED_AXES; a++) {
    r.sizes[a] = r.transposed ? r.axes[a].windows.in : r.axes[a].windows.out;
    in *= r.axes[a].windows.in;
    out *= r.axes[a].windows.out;
  }
  const bool channels_last =
      array_order(&t->value.local) == CHANNELS_LAST && fmax(in, out) <= INT32_MAX;
  return op_apply(&(op_call){.op = &RESAMPLE[channels_last], .in = {x}, .attributes = &r});
}

static bool argmax_infer(const op_call *call, layout_rule *rule) {
  rule->out[0].dtype = GT_I64;
  return resample_infer(call, rule);
}

static void argmax_run(const op_run *run) {
  const resampling *r = run->attributes;
  const array in = as_volumes(run->in[0]);
  window_argmax_args args = {run->out[0], &in};
  for (int a = 0; a < RESAMPLED_AXES; a++)
    args.axes[a] = r->axes[a].windows;
  kernel_window_argmax(run->device, &args);
}

static const op ARGMAX = {RESAMPLING_OP("window_argmax"), .infer = argmax_infer, .run = argmax_run};

typedef struct request {
  gt_shape sizes; /* of the window, or of the result */
  const void *options;
  double order;
} request;

/* Starts each axis as one that changes nothing, and gives the first of those that x has. */
static resample_axis *begin_axes(const op_call *call, resampling *r) {
  const gt_shape shape = gt_shape_of(call->in[0]);
  const int64_t count = ((const request *)call->attributes)->sizes.ndim;
  if (count < 1 || count > RESAMPLED_AXES || shape.ndim != count + 2) {
    op_refuse(call, NULL, "x must be [N, C] and then from 1 to %d dimensions, one for each size",
              RESAMPLED_AXES);
    return NULL;
  }
  *r = (resampling){0};
  for (int64_t a = 0, d = shape.ndim - RESAMPLED_AXES; a < RESAMPLED_AXES; a++, d++) {
    const int64_t size = d < 2 ? 1 : shape.dims[d];
    if (size < 1 || size > LONGEST_POOL_AXIS) {
      op_refuse(call, NULL, "dimension %d must have from 1 to %d elements", (int)d,
                LONGEST_POOL_AXIS);
      return NULL;
    }
    r->axes[a].windows = (pool_axis){.in = (int)size, .out = (int)size, .dilation = 1};
  }
  return r->axes + RESAMPLED_AXES - count;
}

static bool end_axes(const op_call *call, resampling *r) {
  double in = 1;
  double out = 1;
  for (int a = 0; a < RESAMPLED_AXES; a++) {
    r->sizes[a] = r->axes[a].windows.out;
    in *= r->axes[a].windows.in;
    out *= r->axes[a].windows.out;
  }
  return fmax(in, out) <= INT32_MAX ||
         op_refuse(call, NULL, "a channel of an image has at most %d elements", INT32_MAX);
}

static bool read_result_sizes(const op_call *call, resample_axis *axes) {
  const gt_shape *sizes = &((const request *)call->attributes)->sizes;
  int64_t values[RESAMPLED_AXES];
  if (!window_list_read(call->op->name, "result's size", sizes, sizes->ndim, 1, 1, values))
    return false;
  for (int a = 0; a < sizes->ndim; a++)
    axes[a].windows.out = (int)values[a];
  return true;
}

enum { MAXIMUM = 1, ADAPTIVE = 2, POWER = 4 }; /* `variant` */

static bool place_windows(const op_call *call, const gt_window_options *o, resample_axis *axes) {
  const gt_shape *window = &((const request *)call->attributes)->sizes;
  sliding given[RESAMPLED_AXES];
  if (!sliding_read(call->op->name, window, &o->stride, &o->padding, &o->dilation, true, given))
    return false;
  for (int a = 0; a < window->ndim; a++) {
    const sliding *s = &given[a];
    const int in = axes[a].windows.in;
    const int64_t room = in + 2 * s->padding - sliding_span(s) + (o->ceil_mode ? s->stride - 1 : 0);
    if (s->dilation > 1 && !(call->op->variant & MAXIMUM))
      return op_refuse(call, NULL, "an average takes no dilation");
    if (s->padding > s->size / 2)
      return op_refuse(call, NULL, "the padding, %" PRId64 ", is more than half of the window",
                       s->padding);
    if (room < 0)
      return op_refuse(call, "Use a smaller window, or padding",
                       "a window that spans %" PRId64 " does not fit dimension %d", sliding_span(s),
                       a + 2);
    int64_t out = room / s->stride + 1;
    out -= o->ceil_mode && (out - 1) * s->stride >= in + s->padding;
    axes[a].windows = (pool_axis){in,
                                  (int)out,
                                  (int)s->size,
                                  (int)s->stride,
                                  (int)s->padding,
                                  (int)s->dilation,
                                  !o->exclude_padding};
    for (int at = 0; s->dilation > in && at < out; at++) {
      const pool_window w = pool_window_at(&axes[a].windows, at);
      if (w.first >= w.end)
        return op_refuse(call, NULL, "a dilated window holds only padding");
    }
  }
  return true;
}

/* The sum of each window, as its mean with the padding left out times the number that are left. */
static gt_tensor window_sums(gt_tensor x, resampling r) {
  const int64_t ndim = gt_shape_of(x).ndim;
  for (int a = 0; a < RESAMPLED_AXES; a++)
    r.axes[a].windows.counts_padding = false;
  gt_tensor sums = resample(x, r);
  for (int64_t d = 2; d < ndim; d++) {
    const pool_axis *w = &r.axes[d + RESAMPLED_AXES - ndim].windows;
    gt_tensor start = count_from(-w->padding, w->out, w->stride, x);
    gt_tensor count = gt_sub(gt_minimum(gt_add(start, gt_integer(w->size)), gt_integer(w->in)),
                             gt_maximum(start, gt_integer(0)));
    sums = gt_mul(sums, vector_along(count, d, ndim));
  }
  return sums;
}

/* As in PyTorch, a window that hangs over the edge counts as full, and one of zeros has no slope.
 */
static gt_tensor window_norms(gt_tensor x, const resampling *r, const request *given) {
  gt_tensor means = resample(gt_pow(x, gt_scalar(given->order)), *r);
  gt_tensor is_zero = gt_eq(means, gt_integer(0));
  double count = 1;
  for (int a = 0; a < given->sizes.ndim; a++)
    count *= (double)given->sizes.dims[a];
  gt_tensor sums = gt_where(is_zero, gt_integer(1), gt_mul(means, gt_scalar(count)));
  return gt_where(is_zero, gt_integer(0), gt_pow(sums, gt_scalar(1 / given->order)));
}

static void pick_maxima(gt_tensor x, const resampling *r, gt_tensor *outputs) {
  const gt_shape shape = gt_shape_of(x);
  x = without_partial("max_pool", split_elsewhere("max_pool", x, ~(dim_set)3));
  outputs[1] = op_apply(&(op_call){.op = &ARGMAX, .in = {x}, .attributes = r});
  const gt_shape pooled = gt_shape_of(outputs[1]);
  gt_shape flat = GT_SHAPE(shape.dims[0], shape.dims[1], shape_span(&shape, 2, shape.ndim));
  x = gt_reshape(x, flat);
  flat.dims[2] = shape_span(&pooled, 2, pooled.ndim);
  outputs[0] = gt_reshape(gt_gather(x, 2, gt_reshape(outputs[1], flat)), pooled);
}

static bool pool_compose(const op_call *call, const gt_dtype *dtypes, gt_tensor *outputs) {
  const request *given = call->attributes;
  const int kind = call->op->variant;
  const gt_tensor x = call->in[0];
  gt_window_options o;
  resampling r;
  resample_axis *axes = begin_axes(call, &r);
  if (!axes || !options_read(call->op->name, &o, sizeof o, given->options) ||
      !(kind & ADAPTIVE ? read_result_sizes(call, axes) : place_windows(call, &o, axes)) ||
      !end_axes(call, &r))
    return false;
  if (!dtype_is_float(dtypes[0]))
    return op_refuse(call, "Use gt_cast", "it takes floats");
  if (kind & MAXIMUM) {
    pick_maxima(x, &r, outputs);
  } else if (kind & POWER) {
    outputs[0] = window_norms(as_dtype(x, dtype_compute(dtypes[0])), &r, given);
  } else if (o.divisor != 0) {
    outputs[0] =
        gt_div(window_sums(as_dtype(x, dtype_compute(dtypes[0])), r), gt_scalar(o.divisor));
  } else {
    outputs[0] = resample(x, r);
  }
  outputs[0] = as_dtype(outputs[0], dtypes[0]);
  return true;
}

#define POOL_OP(op_name, kind)                                                                     \
  { COMPOSED(op_name, "x", 1, 1, pool_compose, EXCHANGES), .variant = (kind) }
static const op AVG_POOL = POOL_OP("avg_pool", 0);
static const op MAX_POOL = POOL_OP("max_pool", MAXIMUM);
static const op LP_POOL = POOL_OP("lp_pool", POWER);
static const op ADAPTIVE_AVG_POOL = POOL_OP("adaptive_avg_pool", ADAPTIVE);
static const op ADAPTIVE_MAX_POOL = POOL_OP("adaptive_max_pool", ADAPTIVE | MAXIMUM);

static gt_tensor apply(const op *definition, gt_tensor x, request given, gt_tensor *places) {
  gt_tensor outputs[MOST_OUTPUTS];
  op_apply_all(&(op_call){.op = definition, .in = {x}, .attributes = &given}, outputs);
  if (places)
    *places = outputs[1];
  else
    gt_release(outputs[1]);
  return outputs[0];
}

gt_tensor gt_avg_pool(gt_tensor x, gt_shape window, const gt_window_options *options) {
  return apply(&AVG_POOL, x, (request){window, options}, NULL);
}

gt_tensor gt_max_pool(gt_tensor x, gt_shape window, const gt_window_options *options,
                      gt_tensor *places) {
  return apply(&MAX_POOL, x, (request){window, options}, places);
}

gt_tensor gt_lp_pool(gt_tensor x, double order, gt_shape window, const gt_window_options *options) {
  return apply(&LP_POOL, x, (request){window, options, order}, NULL);
}

gt_tensor gt_adaptive_avg_pool(gt_tensor x, gt_shape sizes) {
  return apply(&ADAPTIVE_AVG_POOL, x, (request){sizes}, NULL);
}

gt_tensor gt_adaptive_max_pool(gt_tensor x, gt_shape sizes, gt_tensor *places) {
  return apply(&ADAPTIVE_MAX_POOL, x, (request){sizes}, places);
}

static void place_samples(const gt_interpolate_options *o, double scale, resample_axis *axis) {
  static const int filters[] = {FILTER_NEAREST, FILTER_NEAREST_EXACT, FILTER_LINEAR, FILTER_CUBIC};
  const pool_axis *w = &axis->windows;
  if (w->in == w->out && (o->mode != GT_INTERPOLATE_CUBIC || o->antialias))
    return;
  axis->filter = filters[o->mode] + (o->antialias ? FILTER_SMOOTH_LINEAR - FILTER_LINEAR : 0);
  axis->scale = scale > 0 ? 1 / scale : (double)w->in / w->out;
  if (o->align_corners)
    axis->scale = w->out > 1 ? (double)(w->in - 1) / (w->out - 1) : 0;
  axis->aligns_corners = o->align_corners && !o->antialias;
}

static bool interpolate_compose(const op_call *call, const gt_dtype *dtypes, gt_tensor *outputs) {
  const request *given = call->attributes;
  gt_interpolate_options o;
  resampling r;
  resample_axis *axes = begin_axes(call, &r);
  if (!axes || !options_read("interpolate", &o, sizeof o, given->options) ||
      !read_result_sizes(call, axes) || !end_axes(call, &r))
    return false;
  if ((unsigned)o.mode > GT_INTERPOLATE_CUBIC)
    return gt_fail("interpolate: %d is not a mode", o.mode);
  const bool picks = o.mode <= GT_INTERPOLATE_NEAREST_EXACT;
  if (picks && (o.align_corners || o.antialias))
    return gt_fail("interpolate: align_corners and antialias need a linear or a cubic mode");
  if (!dtype_is_float(dtypes[0]) && !picks)
    return op_refuse(call, "Use gt_cast", "only the nearest modes take integers");
  const double scales[] = {o.depth_scale, o.height_scale, o.width_scale};
  for (resample_axis *axis = axes; axis < r.axes + RESAMPLED_AXES; axis++) {
    const double scale = scales[axis - r.axes];
    if (scale != 0 && !(fabs(scale * axis->windows.in - axis->windows.out) <= 1))
      return op_refuse(call, NULL, "a scale of %g does not take a size of %d to %d", scale,
                       axis->windows.in, axis->windows.out);
    place_samples(&o, scale, axis);
    axis->rounds = dtypes[0] != GT_F64;
  }
  const gt_dtype real = dtype_is_float(dtypes[0])      ? dtypes[0]
                        : gt_dtype_size(dtypes[0]) > 2 ? GT_F64
                                                       : GT_F32;
  outputs[0] = as_dtype(resample(as_dtype(call->in[0], real), r), dtypes[0]);
  return true;
}

static const op INTERPOLATE = {COMPOSED("interpolate", "x", 1, 1, interpolate_compose, EXCHANGES)};

gt_tensor gt_interpolate(gt_tensor x, gt_shape sizes, const gt_interpolate_options *options) {
  return apply(&INTERPOLATE, x, (request){sizes, options}, NULL);
}
