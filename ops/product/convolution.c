/* 2-D convolution, the op that gives both of its gradients, and its transpose. */
#include "ops/product/convolution.h"

#include "ops/shaping/compose.h"
#include "runtime/options.h"

#include <inttypes.h>

/* Keeps every product of a size and an option within 64 bits. */
enum { LARGEST_OPTION = 1 << 20 };

typedef struct gradient_request {
  convolution_geometry geometry;
  int64_t x[4], weight[4];       /* their shapes, since either may not have been saved */
  int32_t x_dtype, weight_dtype; /* of the gradients; zero for one that is not wanted */
} gradient_request;

/* With groups, the channels of x and of the result are one factor, which is cut between groups. */
static void label_operands(layout_rule *rule, int64_t groups, rule_operand *x, rule_operand *weight,
                           rule_operand *y) {
  factor in = groups > 1 ? 'g' : 'c';
  factor out = groups > 1 ? 'g' : 'k';
  x->factors[IMAGE] = y->factors[IMAGE] = 'n';
  x->factors[CHANNEL] = in;
  y->factors[CHANNEL] = weight->factors[0] = out;
  weight->factors[CHANNEL] = groups > 1 ? 0 : in;
  rule->united = 'g';
  rule->units = groups;
}

/* The geometry of this rank's part, which has only some of the groups. */
static convolution_geometry local_geometry(const op_run *run, const array *x, const array *weight) {
  convolution_geometry geometry = *(const convolution_geometry *)run->attributes;
  geometry.groups = max64(x->shape.dims[CHANNEL] / max64(weight->shape.dims[CHANNEL], 1), 1);
  return geometry;
}

static bool check_channels(const op_call *call, const layout_rule *rule, int64_t groups) {
  const gt_shape *x = &rule->in[0].shape;
  const gt_shape *weight = &rule->in[1].shape;
  const rule_operand *bias = &rule->in[2];
  if (x->ndim != 4 || weight->ndim != 4)
    return op_refuse(call, "x is [N, C, H, W] and the weight is [K, C / groups, R, S]",
                     "x and the weight need 4 dimensions");
  if (x->dims[CHANNEL] % groups || weight->dims[0] % groups)
    return op_refuse(call, NULL, "%" PRId64 " groups must divide the channels in and out", groups);
  if (x->dims[CHANNEL] / groups != weight->dims[CHANNEL])
    return op_refuse(call, "The weight is [K, C / groups, R, S]",
                     "x has %" PRId64 " channels in a group and the weight has %" PRId64,
                     x->dims[CHANNEL] / groups, weight->dims[CHANNEL]);
  if (bias->dtype && !shape_equal(&bias->shape, &GT_SHAPE(weight->dims[0])))
    return op_refuse(call, NULL, "the bias must be [%" PRId64 "]", weight->dims[0]);
  return true;
}

static bool convolution_infer(const op_call *call, layout_rule *rule) {
  const convolution_geometry *g = call->attributes;
  rule_operand *x = &rule->in[0];
  rule_operand *weight = &rule->in[1];
  rule_operand *y = &rule->out[0];
  if (!check_channels(call, rule, g->groups))
    return false;
  y->shape = GT_SHAPE(x->shape.dims[IMAGE], weight->shape.dims[0], 0, 0);
  for (int i = 0; i < 2; i++) {
    int64_t size = x->shape.dims[HEIGHT + i];
    int64_t taps = weight->shape.dims[HEIGHT + i];
    int64_t last = size + 2 * g->padding[i] - 1;
    if (size == 0 || taps == 0)
      return op_refuse(call, NULL, "the height and width must be at least 1");
    if (taps - 1 > last / g->dilation[i])
      return op_refuse(call, "Use larger images or more padding",
                       "the window, with its dilation, is larger than the padded image");
    y->shape.dims[HEIGHT + i] = (last - (taps - 1) * g->dilation[i]) / g->stride[i] + 1;
  }
  label_operands(rule, g->groups, x, weight, y);
  rule->in[2].factors[0] = y->factors[CHANNEL];
  rule_split_elsewhere(rule);
  return require_floats(call, rule, INPUT(0) | INPUT(1) | INPUT(2));
}

static void convolution_run(const op_run *run) {
  const array *const *in = run->in;
  kernel_convolution(run->device, &(convolution_args){local_geometry(run, in[0], in[1]),
                                                      run->out[0], in[0], in[1], in[2]});
}

static bool gradient_infer(const op_call *call, layout_rule *rule) {
  const gradient_request *request = call->attributes;
  rule->output_count = 2;
  rule->out[0] = (rule_operand){(gt_dtype)request->x_dtype, .shape.ndim = 4, .ignores = INPUT(1)};
  rule->out[1] =
      (rule_operand){(gt_dtype)request->weight_dtype, .shape.ndim = 4, .ignores = INPUT(2)};
  memcpy(rule->out[0].shape.dims, request->x, sizeof request->x);
  memcpy(rule->out[1].shape.dims, request->weight, sizeof request->weight);
  label_operands(rule, request->geometry.groups, &rule->in[1], &rule->in[2], &rule->in[0]);
  label_operands(rule, request->geometry.groups, &rule->out[0], &rule->out[1], &rule->in[0]);
  return true;
}

static void gradient_run(const op_run *run) {
  const array *x = run->out[0] ? run->out[0] : run->in[1];
  const array *weight = run->out[1] ? run->out[1] : run->in[2];
  kernel_convolution_backward(
      run->device, &(convolution_backward_args){.geometry = local_geometry(run, x, weight),
                                                .x_gradient = run->out[0],
                                                .weight_gradient = run->out[1],
                                                .out_gradient = run->in[0],
                                                .x = run->in[1],
                                                .weight = run->in[2],
                                                .accumulate = run->accumulate});
}

/* The weight's gradient is row-major, as a parameter is. */
static const op GRADIENT = {.name = "conv2d_backward",
                            .operands = "dy,x,weight",
                            .inputs = 3,
                            .optional = INPUT(1) | INPUT(2),
                            .internal = true,
                            .attribute_bytes = sizeof(gradient_request),
                            .planned_bytes = sizeof(gradient_request),
                            .infer = gradient_infer,
                            .run = gradient_run,
                            .accumulates = true,
                            .channels_last = INPUT(0) | INPUT(1) | INPUT(2) | OUTPUT(0)};

static void convolution_backward(op_backward *pass) {
  gt_tensor dy = pass->dout[0];
  gt_dtype dtype = gt_dtype_of(dy);
  bool is_master = pass->input[1].is_parameter && pass->input[1].dtype == GT_F32;
  gradient_request request = {*(const convolution_geometry *)pass->attributes};
  if (pass->needs[0])
    request.x_dtype = (int32_t)dtype;
  if (pass->needs[1])
    request.weight_dtype = (int32_t)(is_master ? GT_F32 : dtype);
  memcpy(request.x, pass->input[0].shape.dims, sizeof request.x);
  memcpy(request.weight, pass->input[1].shape.dims, sizeof request.weight);
  if (pass->needs[0] || pass->needs[1])
    op_apply_all(&(op_call){.op = &GRADIENT,
                            .in = {dy, pass->in[0], pass->in[1]},
                            .attributes = &request,
                            .accumulate = pass->existing[0]},
                 pass->din);
  if (pass->needs[2])
    pass->din[2] = sum_in_parts(dy, GT_DIMS(IMAGE, HEIGHT, WIDTH));
}

static const op CONVOLUTION = {
    .name = "conv2d",
    .operands = "x,weight,bias",
    .inputs = 3,
    .optional = INPUT(2),
    .attribute_bytes = sizeof(convolution_geometry),
    .planned_bytes = sizeof(convolution_geometry),
    .compared_bytes = sizeof(convolution_geometry),
    .linear = "02|12",
    .rule_text = "`nchw,kcrs,k->nkpq` with only n, c and k split; with groups, c and k split "
                 "together, between groups; a split of the image moves to the batch",
    .infer = convolution_infer,
    .run = convolution_run,
    .is_costly = true,
    .channels_last = INPUT(0) | INPUT(1) | OUTPUT(0),
    .backward = convolution_backward,
    .saves = INPUT(0) | INPUT(1),
    .bilinear = true};

static bool transposed_compose(const op_call *call, const gt_dtype *dtypes, gt_tensor *outputs) {
  gradient_request request = *(const gradient_request *)call->attributes;
  request.x_dtype = (int32_t)dtypes[0];
  outputs[0] = op_apply(&(op_call){
      .op = &GRADIENT, .in = {call->in[0], GT_NONE, call->in[1]}, .attributes = &request});
  return true;
}

static void transposed_backward(op_backward *pass) {
  gradient_request request = *(const gradient_request *)pass->attributes;
  if (pass->needs[0])
    pass->din[0] = op_apply(&(op_call){
        .op = &CONVOLUTION, .in = {pass->dout[0], pass->in[1]}, .attributes = &request.geometry});
  if (!pass->needs[1])
    return;
  gt_tensor outputs[MOST_OUTPUTS];
  request.weight_dtype = (int32_t)gt_dtype_of(pass->dout[0]);
  op_apply_all(
      &(op_call){.op = &GRADIENT, .in = {pass->in[0], pass->dout[0]}, .attributes = &request},
      outputs);
  pass->din[1] = outputs[1];
}

static const op TRANSPOSED = {.name = "conv2d_transposed",
                              .operands = "x,weight",
                              .inputs = 2,
                              .internal = true,
                              .attribute_bytes = sizeof(gradient_request),
                              .compose = transposed_compose,
                              .backward = transposed_backward,
                              .saves = INPUT(0) | INPUT(1),
                              .bilinear = true};

gt_tensor convolve_transposed(gt_tensor x, gt_tensor weight, const convolution_geometry *geometry,
                              int64_t height, int64_t width) {
  const gt_shape window = gt_shape_of(weight);
  gradient_request request = {
      *geometry, {gt_shape_of(x).dims[IMAGE], window.dims[1] * geometry->groups, height, width}};
  memcpy(request.weight, window.dims, sizeof request.weight);
  return op_apply(&(op_call){.op = &TRANSPOSED, .in = {x, weight}, .attributes = &request});
}

/* Zero means `least`. */
static bool read_option(const char *name, int64_t given, int64_t least, int64_t *chosen) {
  *chosen = given ? given : least;
  return (given >= 0 && given <= LARGEST_OPTION) ||
         gt_fail("conv2d: %s must be from %" PRId64 " to %d, not %" PRId64, name, least,
                 LARGEST_OPTION, given);
}

gt_tensor gt_conv2d(gt_tensor x, gt_tensor weight, gt_tensor bias,
                    const gt_conv2d_options *options) {
  gt_conv2d_options given;
  convolution_geometry g;
  bool valid = options_read("conv2d", &given, sizeof given, options) &&
               read_option("groups", given.groups, 1, &g.groups);
  for (int i = 0; valid && i < 2; i++)
    valid = read_option("the stride", given.stride[i], 1, &g.stride[i]) &&
            read_option("the padding", given.padding[i], 0, &g.padding[i]) &&
            read_option("the dilation", given.dilation[i], 1, &g.dilation[i]);
  if (!valid)
    return FAILED;
  return op_apply(&(op_call){.op = &CONVOLUTION, .in = {x, weight, bias}, .attributes = &g});
}

void gt_set_convolution_tf32(bool on) {
  convolution_tf32 = on;
}
