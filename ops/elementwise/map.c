#include "ops/elementwise/map.h"

#include <math.h>

/* PyTorch's rule: tensors with dimensions outrank those with none, which outrank constants. A lower
 * rank counts only if it is of a higher kind (bool, then integer, then float). */
typedef struct dtype_ranks {
  gt_dtype dimensioned, scalar, constant;
} dtype_ranks;

static void rank_operand(dtype_ranks *ranks, gt_dtype dtype, int64_t ndim, int constant_kind) {
  gt_dtype *rank = constant_kind ? &ranks->constant : ndim ? &ranks->dimensioned : &ranks->scalar;
  if (constant_kind)
    dtype = constant_kind == HANDLE_REAL ? GT_F32 : GT_I64;
  *rank = dtype_promote(*rank, dtype);
}

static gt_dtype outrank(gt_dtype higher, gt_dtype lower) {
  return dtype_traits_of(lower)->kind > dtype_traits_of(higher)->kind ? lower : higher;
}

static gt_dtype common_dtype(const dtype_ranks *ranks) {
  return outrank(ranks->dimensioned, outrank(ranks->scalar, ranks->constant));
}

gt_dtype map_common_dtype(const gt_tensor *operands, int count) {
  dtype_ranks ranks = {0};
  for (const gt_tensor *t = operands; t < operands + count; t++) {
    if (handle_is_constant(*t))
      rank_operand(&ranks, GT_DTYPE_DEFAULT, 0, (int)t->id);
    else if (!handle_is_none(*t))
      rank_operand(&ranks, gt_dtype_of(*t), gt_shape_of(*t).ndim, HANDLE_NONE);
  }
  return common_dtype(&ranks);
}

/* The kernel converts operands as it reads them. They need rounding to the common dtype first only
 * where that changes more than the last place of the result. */
static bool needs_rounding(map_function f, gt_dtype given, gt_dtype common) {
  if (!given || given == GT_BOOL || (dtype_is_float(common) && map_rule_of(f) != RULE_COMPARISON))
    return false;
  return dtype_is_half(common) || dtype_promote(given, common) != common;
}

typedef enum growth { GROWS_NOT, GROWS_MODERATELY, GROWS_WITHOUT_BOUND } growth;

/* Any loss scale is moderate, and leaves room for parts of up to 2^96 in f32. */
static growth growth_by(double factor_size) {
  return factor_size <= 1        ? GROWS_NOT
         : factor_size <= 0x1p32 ? GROWS_MODERATELY
                                 : GROWS_WITHOUT_BOUND;
}

static growth operand_growth(const op_call *call, const layout_rule *rule, int input) {
  const map_constants *constants = call->attributes;
  gt_dtype dtype = rule->in[input].dtype;
  if (!dtype)
    return (growth)constants->growth;
  if (call->op->variant == MAP_DIV || dtype_is_float(dtype))
    return GROWS_WITHOUT_BOUND;
  return dtype == GT_BOOL ? GROWS_NOT : growth_by(ldexp(1, dtype_traits_of(dtype)->digits));
}

/* The parts 3 and 0 times infinity add up to NaN, where their sum times infinity does not. So a
 * partial sum passes through a product or a quotient only if its parts are sure to stay finite. */
static void keep_parts_finite(const op_call *call, layout_rule *rule) {
  growth allowed = rule->out[0].dtype == GT_F16 ? GROWS_NOT : GROWS_MODERATELY;
  for (int g = 0; dtype_is_float(rule->out[0].dtype) && g < MOST_LINEAR_GROUPS; g++)
    if (rule->linear[g] && operand_growth(call, rule, rule->linear[g] == INPUT(0)) > allowed)
      rule->linear[g] = 0;
}

bool map_infer(const op_call *call, layout_rule *rule) {
  const map_constants *constants = call->attributes;
  map_function f = (map_function)call->op->variant;
  dtype_ranks ranks = {0};
  if (f == MAP_WHERE && rule->in[0].dtype != GT_BOOL)
    return op_refuse(call, "Make one with a comparison", "the condition must be a bool tensor");
  for (int i = f == MAP_WHERE; i < rule->input_count; i++) {
    if ((f == MAP_SUB || f == MAP_NEG) && rule->in[i].dtype == GT_BOOL)
      return op_refuse(call, "Use gt_logical_xor or gt_logical_not", "bool has no negatives");
    rank_operand(&ranks, rule->in[i].dtype, rule->in[i].shape.ndim, constants->kind[i]);
    /* A constant that is added would be counted once for each part of a P. */
    for (int g = 0; constants->kind[i] && g < MOST_LINEAR_GROUPS; g++)
      if (rule->linear[g] & INPUT(i))
        rule->linear[g] = 0;
  }
  gt_dtype common = common_dtype(&ranks);
  if (map_rule_of(f) == RULE_FLOATS && !dtype_is_float(common))
    common = GT_F32;
  if (map_rule_of(f) == RULE_INTEGERS && dtype_is_float(common))
    return op_refuse(call, "Use gt_cast", "it takes integers or bool");
  for (int i = 0; i < rule->input_count; i++)
    if (needs_rounding(f, rule->in[i].dtype, common))
      rule->in[i].dtype = common;
  rule->out[0].dtype = map_gives_bool(f) ? GT_BOOL : common;
  if ((f == MAP_MUL || f == MAP_DIV) && !call->op->internal)
    keep_parts_finite(call, rule);
  return true;
}

static map_operand constant_operand(int kind, uint64_t payload) {
  map_operand operand = {0};
  if (kind == HANDLE_REAL) {
    memcpy(&operand.real, &payload, sizeof payload);
    return operand;
  }
  operand.integer = (int64_t)payload;
  operand.real = (double)operand.integer;
  return operand;
}

bool map_has_infinite_constant(const op_run *run) {
  const map_constants *constants = run->attributes;
  for (int i = 0; i < run->op->inputs && i < MAP_MOST_OPERANDS; i++)
    if (isinf(constant_operand(constants->kind[i], constants->payload[i]).real))
      return true;
  return false;
}

static double round_to(gt_dtype dtype, double value) {
  double element = 0;
  element_store(&element, dtype, 0, value);
  return element_load(&element, dtype, 0);
}

void map_describe(const op_run *run, recipe *r) {
  static const map_operand open_bounds[] = {
      {0}, {.real = -INFINITY, .integer = INT64_MIN}, {.real = INFINITY, .integer = INT64_MAX}};
  const map_constants *constants = run->attributes;
  r->kind = RECIPE_MAP;
  r->function = (map_function)run->op->variant;
  gt_dtype common = run->out[0]->dtype;
  if (map_gives_bool(r->function)) {
    dtype_ranks ranks = {0};
    for (int i = 0; i < run->op->inputs; i++)
      rank_operand(&ranks, run->in[i] ? run->in[i]->dtype : GT_DTYPE_DEFAULT, run->in_shape[i].ndim,
                   constants->kind[i]);
    common = common_dtype(&ranks);
  }
  r->compute = dtype_compute(common);
  for (int i = 0; i < run->op->inputs && i < MAP_MOST_OPERANDS; i++) {
    if (run->in[i]) {
      const array broadcast = array_expand(run->in[i], &run->out[0]->shape);
      describe_input(r, run, i, &broadcast);
      continue;
    }
    map_operand *constant = &describe_input(r, run, i, NULL)->constant;
    *constant = constants->kind[i] ? constant_operand(constants->kind[i], constants->payload[i])
                                   : open_bounds[i];
    if (map_rule_of(r->function) == RULE_COMPARISON && dtype_is_half(common))
      constant->real = round_to(common, constant->real);
  }
}

gt_tensor map_apply(const op *definition, const gt_tensor *operands) {
  map_constants constants = {0};
  op_call call = {.op = definition, .attributes = &constants};
  for (int i = 0; i < definition->inputs && i < MAP_MOST_OPERANDS; i++) {
    bool is_bound = definition->variant == MAP_CLAMP && i > 0;
    if (handle_is_none(operands[i]) && !is_bound && !handle_resolve(definition->name, operands[i]))
      return FAILED;
    if (!handle_is_constant(operands[i])) {
      call.in[i] = operands[i];
      continue;
    }
    constants.kind[i] = (uint8_t)operands[i].id;
    constants.payload[i] = operands[i].payload;
    double size = fabs(constant_operand(constants.kind[i], constants.payload[i]).real);
    if (definition->variant == MAP_MUL || definition->variant == MAP_DIV)
      constants.growth = (uint8_t)growth_by(definition->variant == MAP_DIV ? 1 / size : size);
  }
  return op_apply(&call);
}

gt_tensor map_saved(const op_backward *pass, int input) {
  const map_constants *constants = pass->attributes;
  return constants->kind[input] ? (gt_tensor){constants->kind[input], constants->payload[input]}
                                : pass->in[input];
}

void map_set_gradient(op_backward *pass, int input, gt_tensor gradient) {
  pass->din[input] = sum_to_shape(gradient, &pass->input[input].shape);
}

gt_tensor gt_scalar(double value) {
  gt_tensor constant = {HANDLE_REAL, 0};
  memcpy(&constant.payload, &value, sizeof value);
  return constant;
}

gt_tensor gt_integer(int64_t value) {
  return (gt_tensor){HANDLE_INTEGER, (uint64_t)value};
}
