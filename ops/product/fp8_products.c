#include "ops/product/fp8_products.h"

#include "kernels/fp8.h"

enum { FORWARD, INPUT_GRADIENT, WEIGHT_GRADIENT }; /* `variant` */

/* How many shards a factor could be cut into. */
static int64_t most_shards(const layout_rule *rule, factor f) {
  gt_placement placement = rule->in[FP8_A].layout.placement;
  int64_t shards = 1;
  for (int axis = 0; axis < placement_axes(placement); axis++) {
    bool splits = false;
    for (const rule_operand *in = &rule->in[FP8_A]; in <= &rule->in[FP8_B]; in++)
      splits |=
          sbp_is_split(in->layout.sbp[axis]) && in->factors[sbp_dim(in->layout.sbp[axis])] == f;
    shards *= splits ? axis_size(placement, axis) : 1;
  }
  return shards;
}

/* Blocks count from the start of the whole tensor. So a summed dimension of `a`, from `first` up to
 * `end`, is kept whole unless all its shards begin where a block does. */
static void keep_blocks_whole(layout_rule *rule, int64_t first, int64_t end) {
  const rule_operand *a = &rule->in[FP8_A];
  for (int64_t d = first; d < end; d++) {
    const factor f = a->factors[d];
    const int64_t inner = shape_span(&a->shape, d + 1, end);
    const int64_t shards = most_shards(rule, f);
    if (inner % FP8_BLOCK == 0 ||
        (a->shape.dims[d] % shards == 0 && a->shape.dims[d] / shards * inner % FP8_BLOCK == 0))
      continue;
    for (rule_operand *in = &rule->in[FP8_A]; in <= &rule->in[FP8_B]; in++)
      for (int own = 0; own < in->shape.ndim; own++)
        in->factors[own] = in->factors[own] == f ? 0 : in->factors[own];
  }
}

bool fp8_product_infer(const op_call *call, layout_rule *rule) {
  const bool of_weight = call->op->variant == WEIGHT_GRADIENT;
  const int64_t last = rule->in[FP8_A].shape.ndim - 1;
  rule->out[0].dtype = of_weight ? (gt_dtype)((const int64_t *)call->attributes)[0] : GT_BF16;
  if (rule->in[FP8_BIAS].dtype)
    rule->in[FP8_BIAS].dtype = GT_BF16;
  if (rule->in[FP8_A_SCALE].dtype)
    return true;
  for (rule_operand *in = &rule->in[FP8_A]; in <= &rule->in[FP8_B]; in++) {
    in->dtype = GT_BF16;
    in->layout = layout_replace(in->layout, GT_P, GT_B); /* rounding is not linear */
  }
  keep_blocks_whole(rule, of_weight ? 0 : last, of_weight ? last : last + 1);
  return true;
}

static array rows_of(const array *a) {
  const int64_t last = a->shape.ndim - 1;
  array rows;
  array_reshape(a, &GT_SHAPE(shape_span(&a->shape, 0, last), a->shape.dims[last]), &rows);
  return rows;
}

/* A gradient has a wider range than one scale of e4m3 covers, but not than a block's. */
static fp8_method method_of(const op_run *run) {
  const bool by_blocks = !run->in[FP8_A_SCALE];
  const bool is_forward = run->op->variant == FORWARD;
  return (fp8_method){.a_format = is_forward || by_blocks ? FP8_E4M3 : FP8_E5M2,
                      .by_blocks = by_blocks};
}

void fp8_product_describe(const op_run *run, recipe *r) {
  const array a = rows_of(run->in[FP8_A]);
  const array b =
      run->op->variant == FORWARD ? array_transpose(run->in[FP8_B], 0, 1) : *run->in[FP8_B];
  r->kind = RECIPE_PRODUCT;
  r->in_fp8 = true;
  r->fp8 = method_of(run);
  r->results[0] = rows_of(run->out[0]);
  describe_input(r, run, FP8_A, &a);
  describe_input(r, run, FP8_B, &b);
  for (int i = FP8_BIAS; i < FP8_INPUTS; i++)
    describe_input(r, run, i, run->in[i]);
}

static void weight_gradient_run(const op_run *run) {
  const array dy = rows_of(run->in[FP8_A]);
  const array a = array_transpose(&dy, 0, 1);
  const array b = rows_of(run->in[FP8_B]);
  fp8_matmul_args args = {run->out[0], &a, &b, .method = method_of(run),
                          .accumulate = run->accumulate};
  if (!args.method.by_blocks) {
    args.a_scale = run->in[FP8_A_SCALE]->data;
    args.b_scale = run->in[FP8_B_SCALE]->data;
  }
  kernel_fp8_matmul(run->device, &args);
}

static const op INPUT_GRADIENT_OP = {FP8_PRODUCT_OP,
                                     .name = "linear_backward",
                                     .operands = "dy,weight,bias,dy's scale,weight's scale",
                                     .variant = INPUT_GRADIENT,
                                     .factors = "...n,nk,k,,->...k",
                                     .describe = fp8_product_describe,
                                     .by_rows = true,
                                     .internal = true};

static const op WEIGHT_GRADIENT_OP = {FP8_PRODUCT_OP,
                                      .name = "linear_weight_gradient",
                                      .operands = "dy,x,bias,dy's scale,x's scale",
                                      .variant = WEIGHT_GRADIENT,
                                      .attribute_bytes = sizeof(int64_t),
                                      .planned_bytes = sizeof(int64_t),
                                      .factors = "...n,...k,k,,->nk",
                                      .run = weight_gradient_run,
                                      .accumulates = true,
                                      .internal = true};

gt_tensor fp8_input_gradient(fp8_factor dy, fp8_factor weight) {
  return op_apply(
      &(op_call){.op = &INPUT_GRADIENT_OP,
                 .in = {dy.elements, weight.elements, GT_NONE, dy.scale, weight.scale}});
}

gt_tensor fp8_weight_gradient(fp8_factor dy, fp8_factor x, gt_dtype dtype, gt_tensor existing) {
  return op_apply(&(op_call){.op = &WEIGHT_GRADIENT_OP,
                             .in = {dy.elements, x.elements, GT_NONE, dy.scale, x.scale},
                             .attributes = &(int64_t){dtype},
                             .accumulate = existing});
}
