/* The plan that sends each pair's token and weight to the rank of its expert. There they are the
 * tokens of a local mixture that choose one expert each, and its weighted results return to be
 * added up. The rows that arrived are kept, so backward only sends a gradient each way. */
#include "ops/experts/experts.h"

enum { ARRIVED_TOKENS, ARRIVED_WEIGHTS, ARRIVED_BEFORE };

static int64_t rows_in(const gt_shape *shape) {
  return shape_span(shape, 0, shape->ndim - 1);
}

static gt_tensor as_matrix(gt_tensor t) {
  const gt_shape shape = gt_shape_of(t);
  return gt_reshape(t, GT_SHAPE(rows_in(&shape), shape.dims[shape.ndim - 1]));
}

static void list_local_inputs(const routed_call *call, gt_tensor *inputs) {
  inputs[TOKENS] = call->kept[ARRIVED_TOKENS];
  inputs[CHOICES] = call->keys;
  inputs[WEIGHTS] = call->kept[ARRIVED_WEIGHTS];
  inputs[GATE_UP] = call->in[GATE_UP];
  inputs[DOWN] = call->in[DOWN];
}

static void forward(routed_call *call) {
  const gt_shape pairs = gt_shape_of(call->in[CHOICES]);
  const gt_tensor weights = gt_reshape(call->in[WEIGHTS], GT_SHAPE(shape_count(&pairs), 1));
  call->kept[ARRIVED_TOKENS] = route_rows(call, as_matrix(call->in[TOKENS]), "tokens");
  call->kept[ARRIVED_WEIGHTS] = route_rows(call, weights, "weights");
  mixture m = *(const mixture *)call->attributes;
  m.keeps = call->is_recorded;
  gt_tensor inputs[MIXTURE_INPUTS];
  list_local_inputs(call, inputs);
  const gt_tensor results = mixture_apply(&m, inputs, &call->kept[ARRIVED_BEFORE]);
  call->out = route_rows_back(call, results, rows_in(&pairs), "results");
}

static void backward(routed_call *call) {
  const gt_shape *pairs = &call->in_shape[CHOICES];
  mixture m = *(const mixture *)call->attributes;
  m.keeps = true;
  gt_tensor inputs[KEPT_BEFORE + 1];
  list_local_inputs(call, inputs);
  inputs[RESULT_GRADIENT] = route_rows(call, as_matrix(call->dout), "gradients");
  inputs[KEPT_BEFORE] = call->kept[ARRIVED_BEFORE];
  gt_tensor *din = call->din;
  const gt_tensor existing = call->existing[GATE_UP];
  const bool adds = !handle_is_none(existing) && !dtype_is_half(gt_dtype_of(existing));
  mixture_gradients(m, inputs, call->needs, adds ? existing : GT_NONE, din);
  gt_release(inputs[RESULT_GRADIENT]);
  if (call->needs[TOKENS])
    din[TOKENS] = route_rows_back(call, din[TOKENS], rows_in(pairs), "gradients of tokens");
  if (call->needs[WEIGHTS])
    din[WEIGHTS] = route_rows_back(call, din[WEIGHTS], shape_count(pairs), "gradients of weights");
}

static gt_dtype gradient_dtype(const op_backward *pass, int input) {
  const mixture *m = pass->attributes;
  const gt_dtype used = gt_dtype_of(pass->in[input]);
  const int output = input == GATE_UP ? GATE_UP_GRADIENT : DOWN_GRADIENT;
  return input >= GATE_UP && m->gradient_dtypes[output] ? dtype_compute(used) : used;
}

const routed_form MIXTURE_BY_ROUTING = {.keys = CHOICES,
                                        .owner = GATE_UP,
                                        .forward = forward,
                                        .backward = backward,
                                        .gradient_dtype = gradient_dtype};
