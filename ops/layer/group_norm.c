/* Group norm, and the other norms over the channels of an image. */
#include "kernels/group_norm.h"
#include "engine/autograd/recompute.h"
#include "ops/shaping/windows.h"
#include "runtime/options.h"
#include "runtime/order.h"

#include <inttypes.h>

enum { X, WEIGHT, BIAS };                             /* the inputs */
enum { NORMED, STATISTICS };                          /* the outputs */
enum { SAVED_X, SAVED_WEIGHT, DY, SAVED_STATISTICS }; /* the gradient's inputs */

typedef struct grouping {
  int64_t groups;
  double epsilon; /* the plan does not depend on it */
} grouping;

/* The channels are cut only between groups. */
static void label_operands(const op_call *call, layout_rule *rule, int vectors) {
  rule->united = 'c';
  rule->units = ((const grouping *)call->attributes)->groups;
  for (int i = 0; i < rule->input_count; i++) {
    const bool is_vector = i > X && i <= vectors;
    rule->in[i].factors[0] = is_vector ? 'c' : 'n';
    rule->in[i].factors[1] = is_vector ? 0 : 'c';
    if (is_vector && rule->in[i].dtype)
      rule->in[i].dtype = dtype_compute(rule->in[X].dtype);
  }
  for (int o = 0; o < rule->output_count; o++) {
    operand_follow(&rule->out[o], &rule->in[X]);
    rule->out[o].dtype = o ? dtype_compute(rule->in[X].dtype) : rule->in[X].dtype;
  }
}

static bool norm_infer(const op_call *call, layout_rule *rule) {
  rule->output_count = 2;
  label_operands(call, rule, BIAS);
  rule->out[STATISTICS].shape = GT_SHAPE(rule->in[X].shape.dims[0], rule->units, 2);
  rule_split_elsewhere(rule);
  return true;
}

static array as_planes(const op_run *run, const array *a) {
  const gt_shape *shape = &a->shape;
  return array_in_order(
      a->data, a->dtype, a->device,
      &GT_SHAPE(shape->dims[0], shape->dims[1], shape_span(shape, 2, shape->ndim)),
      run->op->channels_last ? CHANNELS_LAST : ROW_MAJOR);
}

static void norm_run(const op_run *run) {
  const array x = as_planes(run, run->in[X]);
  const array out = as_planes(run, run->out[NORMED]);
  if (array_count(&x) == 0) {
    array_fill(run->out[STATISTICS], 0);
    return;
  }
  kernel_group_norm(run->device, &(group_norm_args){&out, &x, run->in[WEIGHT], run->in[BIAS],
                                                    run->out[STATISTICS],
                                                    ((const grouping *)run->attributes)->epsilon,
                                                    run->op->channels_last != 0});
}

static bool gradient_infer(const op_call *call, layout_rule *rule) {
  rule->output_count = 3;
  label_operands(call, rule, SAVED_WEIGHT);
  rule->in[DY].dtype = rule->in[SAVED_X].dtype;
  rule->out[WEIGHT].shape.ndim = rule->out[BIAS].shape.ndim = 2;
  return true;
}

static void gradient_run(const op_run *run) {
  const array x = as_planes(run, run->in[SAVED_X]);
  const array dy = as_planes(run, run->in[DY]);
  const array dx = as_planes(run, run->out[X]);
  if (array_count(&x) == 0) {
    array_fill(run->out[WEIGHT], 0);
    array_fill(run->out[BIAS], 0);
    return;
  }
  kernel_group_norm_backward(
      run->device,
      &(group_norm_backward_args){&dx, &dy, &x, run->in[SAVED_WEIGHT], run->in[SAVED_STATISTICS],
                                  run->out[WEIGHT], run->out[BIAS], run->op->channels_last != 0});
}

#define GROUPING_OP(op_name, names, count)                                                         \
  .name = (op_name), .operands = (names), .inputs = (count), .internal = true,                     \
  .attribute_bytes = sizeof(grouping), .planned_bytes = offsetof(grouping, epsilon),               \
  .compared_bytes = sizeof(grouping)
#define GRADIENT_OP                                                                                \
  GROUPING_OP("group_norm_backward", "x,weight,gradient,statistics", 4),                           \
      .optional = INPUT(SAVED_WEIGHT), .infer = gradient_infer, .run = gradient_run

/* Each op has a form for each order of memory, which the result takes from x. */
static const op GRADIENTS[] = {
    {GRADIENT_OP}, {GRADIENT_OP, .channels_last = INPUT(SAVED_X) | INPUT(DY) | OUTPUT(X)}};

static void norm_backward(op_backward *pass) {
  op_apply_all(
      &(op_call){.op = &GRADIENTS[pass->op->channels_last != 0],
                 .in = {pass->in[X], pass->in[WEIGHT], pass->dout[NORMED], pass->out[STATISTICS]},
                 .attributes = pass->attributes},
      pass->din);
  for (int i = WEIGHT; i <= BIAS; i++)
    pass->din[i] = pass->needs[i] ? sum_in_parts(pass->din[i], GT_DIMS(0)) : GT_NONE;
}

#define NORM_OP                                                                                    \
  GROUPING_OP("group_norm", "x,weight,bias", 3),                                                   \
      .optional = INPUT(WEIGHT) | INPUT(BIAS), .infer = norm_infer, .run = norm_run,               \
      .backward = norm_backward, .saves = INPUT(X) | INPUT(WEIGHT) | OUTPUT(STATISTICS),           \
      .no_gradient = OUTPUT(STATISTICS)

static const op NORMS[] = {{NORM_OP}, {NORM_OP, .channels_last = INPUT(X) | OUTPUT(NORMED)}};

/* All the inputs after x are optional vectors of channels. */
static bool images_fit(const op_call *call, const gt_dtype *dtypes) {
  const gt_shape shape = gt_shape_of(call->in[X]);
  if (shape.ndim < 2)
    return op_refuse(call, "Use gt_unsqueeze", "x must be [N, C, ...]");
  for (int i = 0; i < call->op->inputs; i++) {
    if (!dtypes[i])
      continue;
    const gt_shape own = gt_shape_of(call->in[i]);
    if (!dtype_is_float(dtypes[i]))
      return op_refuse(call, "Use gt_cast", "it takes floats");
    if (i != X && !shape_equal(&own, &GT_SHAPE(shape.dims[1])))
      return op_refuse(call, NULL, "each vector must be [%" PRId64 "]", shape.dims[1]);
  }
  return true;
}

static gt_tensor normalise(const op_call *call, grouping g) {
  if (!(g.epsilon >= 0)) {
    gt_fail("%s: epsilon must be 0 or more", call->op->name);
    return FAILED;
  }
  const bool channels_last = array_order(&handle_peek(call->in[X])->value.local) == CHANNELS_LAST;
  return op_apply(&(op_call){.op = &NORMS[channels_last],
                             .in = {call->in[X], call->in[WEIGHT], call->in[BIAS]},
                             .attributes = &g});
}

static bool group_compose(const op_call *call, const gt_dtype *dtypes, gt_tensor *outputs) {
  const grouping *g = call->attributes;
  if (!images_fit(call, dtypes))
    return false;
  if (g->groups < 1 || gt_size(call->in[X], 1) % g->groups)
    return op_refuse(call, NULL, "%" PRId64 " groups do not divide the channels", g->groups);
  outputs[0] = normalise(call, *g);
  return true;
}

#define GROUP_RULE "the batch may be split, and the channels between groups; other splits move"
static const op GROUP_NORM = {
    COMPOSED("group_norm", "x,weight,bias", 1, 3, group_compose, GROUP_RULE)};

gt_tensor gt_group_norm(gt_tensor x, int64_t groups, gt_tensor weight, gt_tensor bias,
                        double epsilon) {
  const grouping g = {groups, epsilon};
  return op_apply(&(op_call){.op = &GROUP_NORM, .in = {x, weight, bias}, .attributes = &g});
}

static bool instance_compose(const op_call *call, const gt_dtype *dtypes, gt_tensor *outputs) {
  if (!images_fit(call, dtypes))
    return false;
  outputs[0] = normalise(
      call, (grouping){max64(gt_size(call->in[X], 1), 1), *(const double *)call->attributes});
  return true;
}

static const op INSTANCE_NORM = {COMPOSED("instance_norm", "x,weight,bias,a running statistic", 1,
                                          5, instance_compose, "as group_norm")};

static bool move_statistic(gt_tensor running, gt_tensor of_images, double momentum) {
  gt_tensor batch = gt_mul(gt_mean(of_images, GT_DIMS(0), false), gt_scalar(momentum));
  return gt_write(running, NULL, gt_add(gt_mul(running, gt_scalar(1 - momentum)), batch));
}

static bool move_statistics(gt_tensor x, const gt_batch_norm_layer *layer, double momentum) {
  const gt_shape shape = gt_shape_of(x);
  if (shape_count(&shape) == 0 || shape.ndim == 2 || recompute_is_repeating())
    return true;
  gt_dims plane = {0};
  for (int d = 2; d < shape.ndim; d++)
    plane.dims[plane.ndim++] = d;
  const bool recording = gt_set_grad_enabled(false);
  gt_scope scope = gt_scope_begin();
  x = as_dtype(x, dtype_compute(gt_dtype_of(x)));
  const bool done = move_statistic(layer->running_mean, gt_mean(x, plane, false), momentum) &&
                    move_statistic(layer->running_variance, gt_var(x, plane, 1, false), momentum);
  gt_scope_end(scope);
  gt_set_grad_enabled(recording);
  return done;
}

gt_tensor gt_instance_norm(gt_tensor x, gt_batch_norm_layer layer,
                           const gt_instance_norm_options *options) {
  gt_instance_norm_options o;
  if (!options_read("instance_norm", &o, sizeof o, options))
    return FAILED;
  const bool has_running = !handle_is_none(layer.running_mean);
  if (has_running == handle_is_none(layer.running_variance)) {
    gt_fail("instance_norm: it needs both running statistics, or neither");
    return FAILED;
  }
  if (has_running && o.evaluate)
    return gt_batch_norm(x, layer,
                         GT_OPTIONS(gt_batch_norm_options, .evaluate = true, .epsilon = o.epsilon));
  const double epsilon = option_or(o.epsilon, 1e-5);
  gt_tensor result = op_apply(
      &(op_call){.op = &INSTANCE_NORM,
                 .in = {x, layer.weight, layer.bias, layer.running_mean, layer.running_variance},
                 .attributes = &epsilon});
  if (gt_is_null(result) || !has_running || move_statistics(x, &layer, option_or(o.momentum, 0.1)))
    return result;
  gt_release(result);
  return FAILED;
}

typedef struct response {
  int64_t size;
  double alpha, beta, k;
} response;

static bool response_compose(const op_call *call, const gt_dtype *dtypes, gt_tensor *outputs) {
  const response *r = call->attributes;
  if (!images_fit(call, dtypes))
    return false;
  if (r->size < 1 || r->size > LARGEST_WINDOW_OPTION)
    return op_refuse(call, NULL, "the size must be from 1 to %d", LARGEST_WINDOW_OPTION);
  gt_tensor x = split_elsewhere(call->op->name, without_partial(call->op->name, call->in[X]), 2U);
  x = as_dtype(x, dtype_compute(dtypes[X]));
  /* The one channel more gives even an empty x a window. */
  gt_tensor squares = gt_pad(gt_mul(x, x), 1, r->size / 2, (r->size + 1) / 2, 0);
  gt_tensor windows = gt_slice(gt_unfold(squares, 1, r->size, 1), 1, 0, -1, 1);
  gt_tensor level =
      gt_add(gt_mul(gt_mean(windows, GT_DIMS(-1), false), gt_scalar(r->alpha)), gt_scalar(r->k));
  outputs[0] = as_dtype(gt_div(x, gt_pow(level, gt_scalar(r->beta))), dtypes[X]);
  return true;
}

static const op RESPONSE_NORM = {COMPOSED("local_response_norm", "x", 1, 1, response_compose,
                                          "a split of the channels moves to another dimension")};

gt_tensor gt_local_response_norm(gt_tensor x, int64_t size, double alpha, double beta, double k) {
  const response r = {size, alpha, beta, k};
  return op_apply(&(op_call){.op = &RESPONSE_NORM, .in = {x}, .attributes = &r});
}
