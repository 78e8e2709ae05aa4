/* Layer norm and RMS norm, each with or without a residual add before it. */
#include "ops/shaping/compose.h"
#include "runtime/options.h"

#include <inttypes.h>

enum { X, BRANCH, WEIGHT, BIAS };    /* the inputs */
enum { NORMED, STATISTICS, STREAM }; /* the outputs */
enum { RMS = 1, FEEDS_MATMUL = 2 };  /* `variant` */

typedef struct normalization {
  int64_t dims;
  /* For the gradient: the dtypes of the optional outputs. */
  int64_t branch_dtype, weight_dtype, bias_dtype, rms;
  double epsilon; /* the plan does not depend on it */
} normalization;

static void label_rows(rule_operand *operand, int64_t rows) {
  for (int d = 0; d < rows; d++)
    operand->factors[d] = (factor)(d + 1);
}

static gt_shape trailing_shape(const gt_shape *shape, int64_t dims) {
  gt_shape trailing = {.ndim = dims};
  memcpy(trailing.dims, &shape->dims[shape->ndim - dims], (size_t)dims * sizeof(int64_t));
  return trailing;
}

/* The kernels take f64 for every array or for none. */
static gt_dtype same_precision(gt_dtype dtype, gt_dtype x) {
  return dtype && (dtype == GT_F64) != (x == GT_F64) ? dtype_compute(x) : dtype;
}

static bool norm_fits(const op_call *call, const layout_rule *rule, int64_t dims) {
  const gt_shape *shape = &rule->in[X].shape;
  if (dims < 1 || dims > shape->ndim)
    return op_refuse(call, NULL, "it cannot normalise %" PRId64 " trailing dimensions", dims);
  gt_shape columns = trailing_shape(shape, dims);
  for (int i = X; i <= BIAS; i++) {
    const gt_shape *wanted = i >= WEIGHT ? &columns : shape;
    const char *name = op_operand_name(call->op, i);
    if (!require_floats(call, rule, INPUT(i)))
      return false;
    if (rule->in[i].dtype && !shape_equal(&rule->in[i].shape, wanted))
      return op_refuse(call, NULL, "the %.*s must be %s", (int)strcspn(name, ","), name,
                       shape_text(wanted).text);
  }
  return true;
}

static bool norm_infer(const op_call *call, layout_rule *rule) {
  int64_t dims = ((const normalization *)call->attributes)->dims;
  rule_operand *x = &rule->in[X];
  int64_t rows = x->shape.ndim - dims;
  if (!norm_fits(call, rule, dims))
    return false;
  gt_dtype parameters = dtype_promote(rule->in[WEIGHT].dtype, rule->in[BIAS].dtype);
  for (int i = BRANCH; i <= BIAS; i++)
    if (rule->in[i].dtype)
      rule->in[i].dtype = same_precision(i == BRANCH ? rule->in[i].dtype : parameters, x->dtype);
  label_rows(x, rows);
  label_rows(&rule->in[BRANCH], rows);
  rule->output_count = rule->in[BRANCH].dtype ? 3 : 2;
  for (int o = 0; o < rule->output_count; o++)
    operand_follow(&rule->out[o], x);
  rule->out[STATISTICS].dtype = dtype_compute(x->dtype);
  rule->out[STATISTICS].shape.ndim = rows + 1;
  rule->out[STATISTICS].shape.dims[rows] = 2;
  gt_dtype low = gt_autocast_dtype(x->layout.placement->device);
  if (call->op->variant & FEEDS_MATMUL && low && x->dtype != GT_F64)
    rule->out[NORMED].dtype = low;
  rule_split_elsewhere(rule);
  return true;
}

/* Adds an optional input as a matrix whose columns are its last `dims` dimensions, or with 0 as a
 * vector. The recipes have their operands and results in the same order as the ops. */
static void describe_as(recipe *r, const op_run *run, int input, int64_t dims) {
  const array *a = run->in[input];
  array view;
  if (a)
    view = dims ? array_matrix(a, a->shape.ndim - dims) : array_flat(a);
  describe_input(r, run, input, a ? &view : NULL);
}

static void see_result_as(recipe *r, int output, int64_t dims) {
  array *a = &r->results[output];
  if (a->dtype)
    *a = dims ? array_matrix(a, a->shape.ndim - dims) : array_flat(a);
}

static void norm_describe(const op_run *run, recipe *r) {
  const normalization *n = run->attributes;
  r->kind = RECIPE_NORM;
  r->epsilon = n->epsilon;
  r->rms = n->rms;
  for (int i = X; i <= BIAS; i++)
    describe_as(r, run, i, i >= WEIGHT ? 0 : n->dims);
  for (int o = NORMED; o <= STREAM; o++)
    see_result_as(r, o, o == STATISTICS ? 1 : n->dims);
}

enum { SAVED_X, DY, SAVED_WEIGHT, SAVED_STATISTICS, DSTREAM }; /* its outputs go by X to BIAS */

static bool gradient_infer(const op_call *call, layout_rule *rule) {
  const normalization *n = call->attributes;
  rule_operand *x = &rule->in[SAVED_X];
  for (int i = 0; i < rule->input_count; i++)
    if (i != SAVED_WEIGHT)
      label_rows(&rule->in[i], x->shape.ndim - n->dims);
  rule->in[DY].dtype = same_precision(rule->in[DY].dtype, x->dtype);
  if (rule->in[DSTREAM].dtype)
    rule->in[DSTREAM].dtype = x->dtype;
  rule->output_count = MOST_OUTPUTS;
  operand_follow(&rule->out[X], x);
  operand_follow(&rule->out[BRANCH], x);
  rule->out[WEIGHT].shape = rule->out[BIAS].shape = trailing_shape(&x->shape, n->dims);
  rule->out[BRANCH].dtype = (gt_dtype)n->branch_dtype;
  rule->out[WEIGHT].dtype = (gt_dtype)n->weight_dtype;
  rule->out[BIAS].dtype = (gt_dtype)n->bias_dtype;
  return true;
}

static void gradient_describe(const op_run *run, recipe *r) {
  const normalization *n = run->attributes;
  r->kind = RECIPE_NORM_BACKWARD;
  r->rms = n->rms;
  for (int i = SAVED_X; i <= DSTREAM; i++)
    describe_as(r, run, i, i == SAVED_WEIGHT ? 0 : i == SAVED_STATISTICS ? 1 : n->dims);
  for (int o = X; o <= BIAS; o++)
    see_result_as(r, o, o >= WEIGHT ? 0 : n->dims);
}

static const op NORM_BACKWARD = {.name = "norm_backward",
                                 .operands = "x,gradient,weight,statistics,stream gradient",
                                 .inputs = 5,
                                 .optional = INPUT(SAVED_WEIGHT) | INPUT(DSTREAM),
                                 .internal = true,
                                 .attribute_bytes = sizeof(normalization),
                                 .planned_bytes = offsetof(normalization, epsilon),
                                 .infer = gradient_infer,
                                 .describe = gradient_describe,
                                 .inlines = INPUT(DY)};

static void norm_backward(op_backward *pass) {
  if (handle_is_none(pass->dout[NORMED])) {
    pass->din[X] = pass->din[BRANCH] = pass->dout[STREAM];
    return;
  }
  normalization n = *(const normalization *)pass->attributes;
  gt_tensor x = handle_is_none(pass->in[X]) ? pass->out[STREAM] : pass->in[X];
  gt_dtype dtype = gt_dtype_of(x);
  gt_dtype branch = same_precision(pass->input[BRANCH].dtype, dtype);
  gt_dtype parameters =
      same_precision(dtype_promote(pass->input[WEIGHT].dtype, pass->input[BIAS].dtype), dtype);
  n.branch_dtype = pass->needs[BRANCH] && branch != dtype ? branch : GT_DTYPE_DEFAULT;
  n.weight_dtype = pass->needs[WEIGHT] ? parameters : GT_DTYPE_DEFAULT;
  n.bias_dtype = pass->needs[BIAS] ? parameters : GT_DTYPE_DEFAULT;
  op_apply_all(&(op_call){.op = &NORM_BACKWARD,
                          .in = {x, pass->dout[NORMED], pass->in[WEIGHT], pass->out[STATISTICS],
                                 pass->dout[STREAM]},
                          .attributes = &n},
               pass->din);
  if (!n.branch_dtype)
    pass->din[BRANCH] = pass->din[X];
}

#define NORM_OP(op_name, kind, normalised)                                                         \
  {                                                                                                \
    .name = (op_name), .variant = (kind), .operands = "x,branch,weight,bias", .inputs = 4,         \
    .optional = INPUT(BRANCH) | INPUT(WEIGHT) | INPUT(BIAS),                                       \
    .attribute_bytes = sizeof(normalization), .planned_bytes = offsetof(normalization, epsilon),   \
    .compared_bytes = sizeof(normalization),                                                       \
    .rule_text = "a split of a normalised dimension moves to another", .infer = norm_infer,        \
    .describe = norm_describe, .inlines = INPUT(X), .backward = norm_backward,                     \
    .saves = (normalised) | INPUT(WEIGHT) | OUTPUT(STATISTICS), .narrow_gradient = true,           \
    .no_gradient = OUTPUT(STATISTICS)                                                              \
  }

static const op LAYER_NORM = NORM_OP("layer_norm", 0, INPUT(X));
static const op RMS_NORM = NORM_OP("rms_norm", RMS, INPUT(X));
/* Without a branch, and with one. */
static const op ADD_LAYER_NORM[] = {NORM_OP("add_layer_norm", FEEDS_MATMUL, INPUT(X)),
                                    NORM_OP("add_layer_norm", FEEDS_MATMUL, OUTPUT(STREAM))};
static const op ADD_RMS_NORM[] = {NORM_OP("add_rms_norm", RMS | FEEDS_MATMUL, INPUT(X)),
                                  NORM_OP("add_rms_norm", RMS | FEEDS_MATMUL, OUTPUT(STREAM))};

static gt_tensor normalise(const op *definition, gt_tensor *stream, gt_tensor branch,
                           gt_tensor weight, gt_tensor bias, const gt_norm_options *options) {
  gt_norm_options chosen;
  if (!options_read(definition->name, &chosen, sizeof chosen, options))
    return FAILED;
  if (!stream || !(chosen.epsilon >= 0)) {
    gt_fail("%s: %s", definition->name,
            stream ? "epsilon must be 0 or more" : "the stream is NULL");
    return FAILED;
  }
  const tensor *parameter = handle_peek(handle_is_none(weight) ? bias : weight);
  normalization n = {.dims = chosen.dims ? chosen.dims
                             : parameter ? parameter->value.shape.ndim
                                         : 1,
                     .rms = definition->variant & RMS,
                     .epsilon = option_or(chosen.epsilon, 1e-5)};
  gt_tensor outputs[MOST_OUTPUTS];
  op_apply_all(
      &(op_call){.op = definition, .in = {*stream, branch, weight, bias}, .attributes = &n},
      outputs);
  gt_release(outputs[STATISTICS]);
  if (!handle_is_none(branch))
    *stream = outputs[STREAM];
  return outputs[NORMED];
}

gt_tensor gt_layer_norm(gt_tensor x, gt_tensor weight, gt_tensor bias,
                        const gt_norm_options *options) {
  return normalise(&LAYER_NORM, &x, GT_NONE, weight, bias, options);
}

gt_tensor gt_rms_norm(gt_tensor x, gt_tensor weight, const gt_norm_options *options) {
  return normalise(&RMS_NORM, &x, GT_NONE, weight, GT_NONE, options);
}

gt_tensor gt_add_layer_norm(gt_tensor *stream, gt_tensor branch, gt_tensor weight, gt_tensor bias,
                            const gt_norm_options *options) {
  return normalise(&ADD_LAYER_NORM[!handle_is_none(branch)], stream, branch, weight, bias, options);
}

gt_tensor gt_add_rms_norm(gt_tensor *stream, gt_tensor branch, gt_tensor weight,
                          const gt_norm_options *options) {
  return normalise(&ADD_RMS_NORM[!handle_is_none(branch)], stream, branch, weight, GT_NONE,
                   options);
}
