/* Batch norm: the checks, the layouts, the choice of statistics, and the running statistics. */
#include "ops/layer/batch_norm.h"
#include "engine/autograd/recompute.h"
#include "engine/autograd/tape.h"
#include "engine/op_plan.h"
#include "engine/parameter/layouts.h"
#include "engine/write.h"
#include "runtime/options.h"

enum { GIVEN_INPUTS = VARIANCE + 1 };

static bool options_fit(const gt_batch_norm_options *options) {
  if (options->activation != GT_ACTIVATION_NONE && options->activation != GT_ACTIVATION_RELU)
    return gt_fail("batch_norm: the activation must be none or ReLU. Apply any other afterwards");
  if (!(options->epsilon >= 0))
    return gt_fail("batch_norm: epsilon must be 0 or more, not %g", options->epsilon);
  return (options->momentum >= 0 && options->momentum <= 1) ||
         gt_fail("batch_norm: the momentum must be from 0 to 1, not %g", options->momentum);
}

static bool find_inputs(const op_call *call, tensor **inputs) {
  for (int i = X; i < GIVEN_INPUTS; i++) {
    if (i != X && handle_is_none(call->in[i]))
      continue;
    inputs[i] = handle_use_or_meta("batch_norm", call->in[i]);
    if (!inputs[i])
      return false;
    if (!dtype_is_float(inputs[i]->value.local.dtype))
      return op_refuse(call, "Use gt_cast", "it takes floats");
  }
  return op_placement(call, inputs) != NULL;
}

static bool inputs_fit(const op_call *call, tensor *const *inputs, bool trains) {
  const gt_shape *shape = &inputs[X]->value.shape;
  if (shape->ndim < 2)
    return op_refuse(call, NULL, "x must be [N, C, ...]");
  const gt_shape vector = GT_SHAPE(shape->dims[1]);
  for (int i = RESIDUAL; i < GIVEN_INPUTS; i++) {
    const gt_shape *wanted = i == RESIDUAL ? shape : &vector;
    if (!inputs[i] || shape_equal(&inputs[i]->value.shape, wanted))
      continue;
    const char *name = op_operand_name(call->op, i);
    return op_refuse(call, NULL, "the %.*s must be %s", (int)strcspn(name, ","), name,
                     shape_text(wanted).text);
  }
  if (!inputs[MEAN] != !inputs[VARIANCE])
    return op_refuse(call, "Give both or neither", "only one running statistic is given");
  if (inputs[MEAN] &&
      (tensor_requires_grad(inputs[MEAN]) || tensor_requires_grad(inputs[VARIANCE])))
    return op_refuse(call, "Declare them with gt_model_buffer",
                     "the running statistics cannot have gradients");
  return !trains || shape->dims[0] * shape_span(shape, 2, shape->ndim) != 1 ||
         op_refuse(call, "Use a larger batch, or evaluate with running statistics",
                   "a variance needs more than one value for each channel");
}

static gt_tensor in_layout(gt_tensor t, gt_layout layout) {
  const tensor *found = handle_peek(t);
  bool fits = !found || layout.placement->size == 1 || layout_equal(tensor_layout(found), &layout);
  return fits ? t : convert_layout("batch_norm", t, layout);
}

/* Gives the layout of a vector of channels. */
static gt_layout settle_layouts(op_call *call, const tensor *x) {
  gt_layout images = *tensor_layout(x);
  gt_layout vectors = images;
  for (int axis = 0; axis < placement_axes(images.placement); axis++) {
    const bool has_room =
        x->value.shape.dims[1] >= layout_shards(&images, 1) * axis_size(images.placement, axis);
    if (images.sbp[axis] != GT_S(0) && images.sbp[axis] != GT_S(1))
      images.sbp[axis] = sbp_is_split(images.sbp[axis]) && has_room ? GT_S(1) : GT_B;
    vectors.sbp[axis] = images.sbp[axis] == GT_S(1) ? GT_S(0) : GT_B;
  }
  for (int i = X; i < GIVEN_INPUTS; i++)
    call->in[i] = in_layout(call->in[i], i <= RESIDUAL ? images : vectors);
  return vectors;
}

static gt_tensor gather_moments(gt_tensor x) {
  gt_tensor moments = op_apply(&(op_call){.op = &BATCH_MOMENTS, .in = {x}});
  return convert_layout("batch_norm", moments,
                        layout_replace(gt_layout_of(moments), GT_S(0), GT_B));
}

/* Sets *updated to the statistic itself, or to a copy in the form that the kernel needs, and gives
 * this rank's part of that. */
static const array *open_running(gt_tensor statistic, gt_dtype dtype, gt_layout layout,
                                 gt_tensor *updated) {
  tensor *t = handle_peek(statistic);
  if (!tensor_begin_write("batch_norm", t))
    return NULL;
  bool serves = t->value.local.dtype == dtype && !tensor_is_gathered_for_use(t);
  *updated = in_layout(serves ? statistic : gt_cast(statistic, dtype), layout);
  tensor *target = handle_peek(*updated);
  return target && (target == t || tensor_begin_write("batch_norm", target)) ? &target->value.local
                                                                             : NULL;
}

static bool close_running(gt_tensor statistic, gt_tensor updated) {
  return handle_peek(statistic) == handle_peek(updated) || gt_write(statistic, NULL, updated);
}

/* The kernel changes the running statistics in place, which no meta tensor can record. */
static bool has_values(const op_call *call, const gt_batch_norm_layer *layer) {
  bool is_meta = gt_is_meta(layer->running_mean) || gt_is_meta(layer->running_variance);
  for (int i = X; i < GIVEN_INPUTS; i++)
    is_meta |= handle_peek(call->in[i]) && gt_is_meta(call->in[i]);
  return !is_meta || op_refuse(call, "Evaluate it, or give the tensors a device first",
                               "meta tensors cannot update running statistics");
}

static gt_tensor apply_and_update(const op_call *call, batch_normalization *n,
                                  const gt_batch_norm_layer *layer, gt_layout layout) {
  const tensor *x = handle_peek(call->in[X]);
  if (!x || !has_values(call, layer))
    return FAILED;
  for (int axis = 0; n->source == FROM_SHARD && axis < GT_MAX_MESH_AXES; axis++)
    if (tensor_layout(x)->sbp[axis] == GT_S(0))
      layout.sbp[axis] = GT_P;
  gt_dtype dtype = dtype_compute(x->value.local.dtype);
  gt_tensor mean = GT_NONE;
  gt_tensor variance = GT_NONE;
  n->running_mean = open_running(layer->running_mean, dtype, layout, &mean);
  if (n->running_mean)
    n->running_variance = open_running(layer->running_variance, dtype, layout, &variance);
  gt_tensor result = n->running_variance ? op_apply(call) : FAILED;
  bool done = !gt_is_null(result) && close_running(layer->running_mean, mean) &&
              close_running(layer->running_variance, variance);
  return done ? result : FAILED;
}

gt_tensor gt_batch_norm(gt_tensor x, gt_batch_norm_layer layer,
                        const gt_batch_norm_options *options) {
  gt_batch_norm_options chosen;
  if (!options_read("batch_norm", &chosen, sizeof chosen, options) || !options_fit(&chosen))
    return FAILED;
  batch_normalization n = {.source = FROM_RUNNING,
                           .relu = chosen.activation == GT_ACTIVATION_RELU,
                           .epsilon = option_or(chosen.epsilon, 1e-5),
                           .momentum = option_or(chosen.momentum, 0.1)};
  op_call call = {.op = &BATCH_NORM,
                  .in = {x, chosen.residual, layer.weight, layer.bias, layer.running_mean,
                         layer.running_variance},
                  .attributes = &n};
  tensor *inputs[BATCH_NORM_INPUTS] = {0};
  bool trains = !chosen.evaluate || handle_is_none(layer.running_mean);
  if (!find_inputs(&call, inputs) || !inputs_fit(&call, inputs, trains))
    return FAILED;
  n.keeps_mask = n.relu && tape_wants(&BATCH_NORM, inputs);
  if (trains) {
    n.source = !chosen.per_shard && is_split_along(x, 1U) ? FROM_BATCH : FROM_SHARD;
    call.in[MEAN] = call.in[VARIANCE] = GT_NONE;
  }
  gt_scope scope = gt_scope_begin();
  gt_layout vectors = settle_layouts(&call, inputs[X]);
  if (n.source == FROM_BATCH)
    call.in[GATHERED_MOMENTS] = gather_moments(call.in[X]);
  bool updates = trains && inputs[MEAN] && shape_count(&inputs[X]->value.shape) > 0 &&
                 !recompute_is_repeating();
  return gt_scope_return(scope,
                         updates ? apply_and_update(&call, &n, &layer, vectors) : op_apply(&call));
}
