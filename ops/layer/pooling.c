/* Max, average and adaptive average pooling. */
#include "kernels/pooling.h"
#include "engine/autograd/tape.h"
#include "ops/shaping/compose.h"
#include "runtime/options.h"

#include <inttypes.h>

enum { MAXIMUM, AVERAGE, ADAPTIVE }; /* `variant` */
enum { POOLED, PLACES };             /* the outputs, and the gradient's inputs */

typedef struct pooling {
  pool_axis axes[2];
  int64_t keeps_places;
} pooling;

static void label_planes(rule_operand *operand, int height, int width) {
  operand->factors[0] = 'n';
  operand->factors[1] = 'c';
  operand->shape.dims[2] = height;
  operand->shape.dims[3] = width;
}

static bool pool_infer(const op_call *call, layout_rule *rule) {
  const pooling *p = call->attributes;
  label_planes(&rule->in[0], p->axes[0].in, p->axes[1].in);
  rule->output_count = p->keeps_places ? 2 : 1;
  for (int o = 0; o < rule->output_count; o++) {
    rule->out[o].shape = rule->in[0].shape;
    label_planes(&rule->out[o], p->axes[0].out, p->axes[1].out);
  }
  if (p->keeps_places)
    rule->out[PLACES].dtype = p->axes[0].size * p->axes[1].size <= UINT8_MAX + 1 ? GT_U8 : GT_I32;
  rule_split_elsewhere(rule);
  return require_floats(call, rule, INPUT(0));
}

static bool covers_all(const pool_axis *axis) {
  pool_window window = pool_window_at(axis, 0);
  return axis->out == 1 && window.end - window.first == axis->in && window.divisor == axis->in;
}

static void pool_run(const op_run *run) {
  const pooling *p = run->attributes;
  bool maximum = run->op->variant == MAXIMUM;
  /* The pooling kernel gives each window one thread, and a reduction gives it as many as it needs.
   */
  if (!maximum && covers_all(&p->axes[0]) && covers_all(&p->axes[1])) {
    const array *out = run->out[POOLED];
    array means = array_dense(out->data, out->dtype, out->device, &out->shape);
    kernel_reduce(run->device, &(reduce_args){.function = REDUCE_SUM,
                                              .out = &means,
                                              .in = run->in[0],
                                              .divisor = (double)p->axes[0].in * p->axes[1].in});
    return;
  }
  kernel_pool(run->device, &(pool_args){run->out[POOLED], run->in[0], run->out[PLACES], p->axes[0],
                                        p->axes[1], maximum});
}

static bool gradient_infer(const op_call *call, layout_rule *rule) {
  const pooling *p = call->attributes;
  for (int i = POOLED; i <= PLACES; i++)
    label_planes(&rule->in[i], p->axes[0].out, p->axes[1].out);
  rule->out[0].shape = rule->in[POOLED].shape;
  label_planes(&rule->out[0], p->axes[0].in, p->axes[1].in);
  return true;
}

static void gradient_run(const op_run *run) {
  const pooling *p = run->attributes;
  kernel_pool_backward(run->device, &(pool_backward_args){run->out[0], run->in[POOLED],
                                                          run->in[PLACES], p->axes[0], p->axes[1]});
}

#define POOLING_ATTRIBUTES                                                                         \
  .attribute_bytes = sizeof(pooling), .planned_bytes = sizeof(pooling),                            \
  .compared_bytes = sizeof(pooling)

static const op POOL_BACKWARD = {.name = "pool2d_backward",
                                 .operands = "gradient,places",
                                 .inputs = 2,
                                 .optional = INPUT(PLACES),
                                 .internal = true,
                                 POOLING_ATTRIBUTES,
                                 .infer = gradient_infer,
                                 .run = gradient_run,
                                 .channels_last = INPUT(POOLED) | INPUT(PLACES) | OUTPUT(0)};

static void pool_backward(op_backward *pass) {
  pass->din[0] = op_apply(&(op_call){.op = &POOL_BACKWARD,
                                     .in = {pass->dout[POOLED], pass->out[PLACES]},
                                     .attributes = pass->attributes});
}

#define POOL_OP(op_name, kind, linear_in)                                                          \
  {                                                                                                \
    .name = (op_name), .variant = (kind), .operands = "x", .inputs = 1, POOLING_ATTRIBUTES,        \
    .linear = (linear_in), .rule_text = EXCHANGES, .infer = pool_infer, .run = pool_run,           \
    .backward = pool_backward, .saves = OUTPUT(PLACES),                                            \
    .channels_last = INPUT(0) | OUTPUT(POOLED) | OUTPUT(PLACES)                                    \
  }

static const op POOLS[] = {POOL_OP("max_pool2d", MAXIMUM, NULL),
                           POOL_OP("avg_pool2d", AVERAGE, "0"),
                           POOL_OP("adaptive_avg_pool2d", ADAPTIVE, "0")};

static const char *const AXIS_NAMES[] = {"height", "width"};

static bool is_within(const op_call *call, const char *what, int axis, int64_t value,
                      int64_t least) {
  return (value >= least && value <= LONGEST_POOL_AXIS) ||
         op_refuse(call, NULL, "along the %s, the %s must be from %" PRId64 " to %d, not %" PRId64,
                   AXIS_NAMES[axis], what, least, LONGEST_POOL_AXIS, value);
}

static bool place_windows(const op_call *call, const gt_pool_options *options, int axis,
                          int64_t size, pool_axis *to) {
  int64_t stride = options->stride[axis] ? options->stride[axis] : size;
  int64_t dilation = options->dilation[axis] ? options->dilation[axis] : 1;
  int64_t padding = options->padding[axis];
  if (!is_within(call, "window", axis, size, 1) || !is_within(call, "stride", axis, stride, 1) ||
      !is_within(call, "dilation", axis, dilation, 1) ||
      !is_within(call, "padding", axis, padding, 0) ||
      !is_within(call, "dilated window", axis, (size - 1) * dilation + 1, 1))
    return false;
  if (dilation > 1 && call->op->variant != MAXIMUM)
    return op_refuse(call, NULL, "an average takes no dilation");
  if (padding > size / 2)
    return op_refuse(call, NULL, "the padding, %" PRId64 ", is more than half of the window's %s",
                     padding, AXIS_NAMES[axis]);
  int64_t reach = (size - 1) * dilation + 1;
  int64_t room = to->in + 2 * padding - reach + (options->ceil_mode ? stride - 1 : 0);
  if (room < 0)
    return op_refuse(call, "Use a smaller window, or padding",
                     "a window that spans %" PRId64 " does not fit the %s", reach,
                     AXIS_NAMES[axis]);
  int64_t out = room / stride + 1;
  out -= options->ceil_mode && (out - 1) * stride >= to->in + padding;
  *to = (pool_axis){to->in,
                    (int)out,
                    (int)size,
                    (int)stride,
                    (int)padding,
                    (int)dilation,
                    !options->exclude_padding};
  return true;
}

static bool plan_axis(const op_call *call, const gt_pool_options *options, int axis, int64_t size,
                      pool_axis *to) {
  int64_t in = gt_size(call->in[0], 2 + axis);
  if (!is_within(call, "size of x", axis, in, 1))
    return false;
  *to = (pool_axis){.in = (int)in, .out = (int)size, .dilation = 1};
  return call->op->variant == ADAPTIVE ? is_within(call, "result's size", axis, size, 1)
                                       : place_windows(call, options, axis, size, to);
}

static gt_tensor pool_apply(int kind, gt_tensor x, int64_t height, int64_t width,
                            const gt_pool_options *options) {
  pooling p = {0};
  op_call call = {.op = &POOLS[kind], .in = {x}, .attributes = &p};
  gt_pool_options chosen;
  tensor *t = handle_use_or_meta(call.op->name, x);
  if (!t || !options_read(call.op->name, &chosen, sizeof chosen, options))
    return FAILED;
  if (t->value.shape.ndim != 4) {
    op_refuse(&call, "Use gt_unsqueeze", "x must be [N, C, H, W]");
    return FAILED;
  }
  if (!plan_axis(&call, &chosen, 0, height, &p.axes[0]) ||
      !plan_axis(&call, &chosen, 1, width, &p.axes[1]))
    return FAILED;
  if (kind != ADAPTIVE && height * width > INT32_MAX) {
    op_refuse(&call, NULL, "a window has at most %d elements", INT32_MAX);
    return FAILED;
  }
  p.keeps_places = kind == MAXIMUM && tape_wants(call.op, &t);
  return op_apply(&call);
}

gt_tensor gt_max_pool2d(gt_tensor x, int64_t height, int64_t width,
                        const gt_pool_options *options) {
  return pool_apply(MAXIMUM, x, height, width, options);
}

gt_tensor gt_avg_pool2d(gt_tensor x, int64_t height, int64_t width,
                        const gt_pool_options *options) {
  return pool_apply(AVERAGE, x, height, width, options);
}

gt_tensor gt_adaptive_avg_pool2d(gt_tensor x, int64_t height, int64_t width) {
  return pool_apply(ADAPTIVE, x, height, width, NULL);
}
