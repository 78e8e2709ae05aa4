/* A mixture of experts: its checks, and the op that both of its plans come down to.
 * That op has factors for the tokens, the experts (e) and their hidden size (h). */
#include "engine/autograd/tape.h"
#include "ops/experts/experts.h"
#include "runtime/options.h"

#define NAME "mixture_of_experts"
#define SHAPES                                                                                     \
  "x is [..., width], choices and weights are [..., k], gate_up is [experts, 2 * hidden, width] "  \
  "and down is [experts, width, hidden]"

enum { RESULT, BEFORE };

/* With gate and up in one dimension the hidden size stays whole, since their halves would not line
 * up with its shards. */
static bool label_inputs(const op_call *call, layout_rule *rule, const char *outputs) {
  const bool is_joined = rule->in[GATE_UP].shape.ndim != 4;
  label factors = {""};
  label problem = {""};
  label_append(&factors, "...w,...k,...k,%s,ewh,...w,...sh->%s", is_joined ? "egw" : "eghw",
               outputs);
  if (!rule_apply_factors(rule, factors.text, is_joined ? "wkgsh" : "wkgs", &problem))
    return op_refuse(call, SHAPES, "%s", problem.text);
  gt_shape tokens = rule->in[TOKENS].shape;
  const gt_shape *choices = &rule->in[CHOICES].shape;
  tokens.dims[tokens.ndim - 1] = choices->dims[choices->ndim - 1];
  if (!shape_equal(&tokens, choices) || !shape_equal(&tokens, &rule->in[WEIGHTS].shape))
    return op_refuse(call, SHAPES, "every token needs its own choices and weights");
  if (rule->in[GATE_UP].shape.dims[1] != (is_joined ? 2 * rule->in[DOWN].shape.dims[2] : 2))
    return op_refuse(call, SHAPES, "gate_up must have twice the hidden size of down");
  if (shape_count(choices) > INT32_MAX || rule->in[DOWN].shape.dims[0] >= INT32_MAX)
    return op_refuse(call, "Use smaller micro-batches", "there must be fewer than 2^31 choices");
  if (!require_floats(call, rule, INPUT(TOKENS) | INPUT(GATE_UP) | INPUT(DOWN)) ||
      !require_floats(call, rule, INPUT(WEIGHTS)) || !require_indices(call, rule, CHOICES))
    return false;
  rule->in[WEIGHTS].dtype = dtype_compute(rule->in[TOKENS].dtype);
  return true;
}

/* A shard of what is kept holds its tokens' rows in the order of their experts. So it means nothing
 * in another layout, and the gradient's op takes it in this one. */
static bool mixture_infer(const op_call *call, layout_rule *rule) {
  const bool keeps = ((const mixture *)call->attributes)->keeps;
  if (!label_inputs(call, rule, keeps ? "...w,...kh" : "...w"))
    return false;
  if (keeps)
    rule->out[BEFORE].shape.dims[rule->out[BEFORE].shape.ndim - 2] *= 2;
  return true;
}

static bool gradient_infer(const op_call *call, layout_rule *rule) {
  const mixture *m = call->attributes;
  if (!label_inputs(call, rule,
                    rule->in[GATE_UP].shape.ndim == 4 ? "eghw,ewh,...w,...k" : "egw,ewh,...w,...k"))
    return false;
  rule->out[WEIGHTS_GRADIENT].dtype = rule->in[WEIGHTS].dtype;
  for (int o = GATE_UP_GRADIENT; o <= DOWN_GRADIENT; o++)
    if (m->gradient_dtypes[o] || !m->keeps) /* several buffers of rows may add to it */
      rule->out[o].dtype = dtype_compute(rule->in[TOKENS].dtype);
  for (int o = 0; o < MOST_OUTPUTS; o++)
    if (!m->needs[o])
      rule->out[o].dtype = GT_DTYPE_DEFAULT;
  return true;
}

#define MIXTURE_OP(op_name, count)                                                                 \
  .name = (op_name), .operands = "x,choices,weights,gate_up,down,gradient,before",                 \
  .inputs = (count), .attribute_bytes = sizeof(mixture), .planned_bytes = sizeof(mixture),         \
  .compared_bytes = sizeof(int32_t)

static const op GRADIENT = {MIXTURE_OP(NAME "_backward", KEPT_BEFORE + 1),
                            .optional = INPUT(KEPT_BEFORE),
                            .internal = true,
                            .infer = gradient_infer,
                            .run = mixture_gradient_run,
                            .accumulates = true};

void mixture_gradients(mixture m, const gt_tensor *inputs, const bool *needs, gt_tensor existing,
                       gt_tensor *din) {
  static const int INPUT_OF[] = {GATE_UP, DOWN, TOKENS, WEIGHTS};
  op_call call = {.op = &GRADIENT, .attributes = &m, .accumulate = existing};
  gt_tensor gradients[MOST_OUTPUTS];
  memcpy(call.in, inputs, (size_t)GRADIENT.inputs * sizeof *call.in);
  for (int o = 0; o < MOST_OUTPUTS; o++)
    m.needs[o] = needs[INPUT_OF[o]];
  op_apply_all(&call, gradients);
  for (int o = 0; o < MOST_OUTPUTS; o++)
    din[INPUT_OF[o]] = gradients[o];
}

static void mixture_backward(op_backward *pass) {
  gt_tensor inputs[KEPT_BEFORE + 1] = {[RESULT_GRADIENT] = pass->dout[RESULT], pass->out[BEFORE]};
  memcpy(inputs, pass->in, MIXTURE_INPUTS * sizeof *inputs);
  mixture_gradients(*(const mixture *)pass->attributes, inputs, pass->needs,
                    dtype_is_half(pass->input[GATE_UP].dtype) ? GT_NONE : pass->existing[GATE_UP],
                    pass->din);
}

static const op MIXTURE = {
    MIXTURE_OP(NAME, MIXTURE_INPUTS),
    .rule_text = "the tokens, the experts and their hidden size may be split; the last two give P, "
                 "which is scattered where the tokens were split, unless those are routed",
    .infer = mixture_infer,
    .run = mixture_run,
    .routed = &MIXTURE_BY_ROUTING,
    .is_costly = true,
    .backward = mixture_backward,
    .saves = (INPUT(MIXTURE_INPUTS) - 1) | OUTPUT(BEFORE),
    .no_gradient = OUTPUT(BEFORE)};

gt_tensor mixture_apply(const mixture *m, const gt_tensor *inputs, gt_tensor *before) {
  op_call call = {.op = &MIXTURE, .attributes = m};
  gt_tensor outputs[MOST_OUTPUTS];
  memcpy(call.in, inputs, MIXTURE_INPUTS * sizeof *call.in);
  op_apply_all(&call, outputs);
  *before = outputs[BEFORE];
  return outputs[RESULT];
}

/* Gives gate and up a dimension of their own, if that lets a split of the hidden size stay. */
static gt_tensor with_halves_apart(gt_tensor gate_up, gt_tensor down) {
  const gt_shape shape = gt_shape_of(gate_up);
  if (shape.ndim != 3 || shape.dims[1] != 2 * gt_shape_of(down).dims[2] ||
      !is_split_along(down, 1U << 2))
    return gate_up;
  gate_up = gt_reshape(gate_up, GT_SHAPE(shape.dims[0], 2, shape.dims[1] / 2, shape.dims[2]));
  if (gt_is_null(gate_up))
    return FAILED;
  const gt_layout *wanted = tensor_layout(handle_peek(down));
  gt_layout layout = gt_layout_of(gate_up);
  for (int axis = 0; layout.placement == wanted->placement && axis < GT_MAX_MESH_AXES; axis++)
    if (wanted->sbp[axis] == GT_S(2))
      layout.sbp[axis] = GT_S(2);
  return convert_layout(NAME, gate_up, layout);
}

/* Where one axis splits both the tokens and the experts, the op path either routes the rows, or
 * gathers the tokens and leaves a partial sum to be scattered. */
static gt_tensor mix(const gt_tensor *inputs, map_function activation) {
  mixture m = {.activation = (int32_t)activation};
  op_call call = {.op = &MIXTURE, .attributes = &m};
  tensor *found[MOST_INPUTS] = {0};
  for (int i = 0; i < MIXTURE_INPUTS; i++) {
    call.in[i] = inputs[i];
    found[i] = handle_resolve(NAME, inputs[i]);
    if (!found[i])
      return FAILED;
  }
  call.in[GATE_UP] = with_halves_apart(inputs[GATE_UP], inputs[DOWN]);
  if (gt_is_null(call.in[GATE_UP]))
    return FAILED;
  /* A rank that holds every expert knows how many rows it has, and can keep them all. */
  m.keeps = tape_wants(&MIXTURE, found) && !is_split_along(call.in[GATE_UP], 1) &&
            !is_split_along(inputs[DOWN], 1) && found[TOKENS]->value.shape.ndim < GT_MAX_DIMS;
  m.gradient_dtypes[GATE_UP_GRADIENT] = (int32_t)weight_gradient_dtype(found[GATE_UP]);
  m.gradient_dtypes[DOWN_GRADIENT] = (int32_t)weight_gradient_dtype(found[DOWN]);
  const gt_tensor result = op_apply(&call);
  if (gt_is_null(result))
    return FAILED;
  const gt_layout *given = tensor_layout(found[TOKENS]);
  gt_layout layout = gt_layout_of(result);
  for (int axis = 0; axis < GT_MAX_MESH_AXES; axis++)
    if (layout.sbp[axis] == GT_P && sbp_is_split(given->sbp[axis]))
      layout.sbp[axis] = given->sbp[axis];
  return convert_layout(NAME, result, layout);
}

gt_tensor gt_mixture_of_experts(gt_tensor x, gt_tensor choices, gt_tensor weights,
                                gt_tensor gate_up, gt_tensor down,
                                const gt_experts_options *options) {
  static const map_function ACTIVATIONS[] = {[GT_ACTIVATION_NONE] = MAP_SILU,
                                             [GT_ACTIVATION_RELU] = MAP_RELU,
                                             [GT_ACTIVATION_GELU] = MAP_GELU,
                                             [GT_ACTIVATION_GELU_TANH] = MAP_GELU_TANH,
                                             [GT_ACTIVATION_SILU] = MAP_SILU};
  const gt_tensor inputs[MIXTURE_INPUTS] = {x, choices, weights, gate_up, down};
  gt_experts_options chosen;
  for (int i = 0; i < MIXTURE_INPUTS; i++)
    if (!handle_resolve(NAME, inputs[i]))
      return FAILED;
  if (!options_read(NAME, &chosen, sizeof chosen, options))
    return FAILED;
  if ((unsigned)chosen.activation > GT_ACTIVATION_SILU) {
    gt_fail(NAME ": %d is not an activation", chosen.activation);
    return FAILED;
  }
  gt_scope scope = gt_scope_begin();
  return gt_scope_return(scope, mix(inputs, ACTIVATIONS[chosen.activation]));
}
