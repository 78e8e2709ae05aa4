/* Reductions that sums cannot express: max, min, their positions, any, all and logsumexp. Each
 * shard gives one statistic, boxing gathers those, and the same op merges them. */
#include "ops/reduction/reduce.h"

static bool shard_infer(const op_call *call, layout_rule *rule) {
  const reduction *r = call->attributes;
  rule_operand *in = &rule->in[0];
  rule_operand *out = &rule->out[0];
  in->pinned = true;
  operand_number_factors(in);
  operand_follow(out, in);
  out->dtype = (gt_dtype)r->dtype;
  out->per_shard = (unsigned)r->dims;
  for (int d = 0; d < in->shape.ndim; d++)
    if (dim_set_has(r->dims, d))
      out->shape.dims[d] = layout_shards(&in->layout, d);
  rule->out[1] = *out;
  rule->out[1].dtype = GT_I64;
  rule->output_count = r->with_index ? 2 : 1;
  return true;
}

static void shard_run(const op_run *run) {
  const reduction *r = run->attributes;
  reduce_args args = {.function = (reduce_function)r->function,
                      .out = run->out[0],
                      .in = run->in[0],
                      .index = run->out[1]};
  /* An empty shard gives position 0, which exists: in a rehearsal it stands for every shard. */
  if (r->with_index && array_count(run->in[0]) > 0)
    args.first_index = run->in_box[0].offset[__builtin_ctzll(r->dims)];
  kernel_reduce(run->device, &args);
}

static const op REDUCE_SHARDS = {REDUCTION_OP("reduce_shards"), .internal = true,
                                 .infer = shard_infer, .run = shard_run};

static gt_tensor gather_statistics(gt_tensor statistics, dim_set dims) {
  gt_layout layout = gt_layout_of(statistics);
  for (int d = 0; d < GT_MAX_DIMS; d++)
    if (dim_set_has(dims, d))
      layout = layout_replace(layout, GT_S(d), GT_B);
  return convert_layout("merging statistics", statistics, layout);
}

gt_tensor reduce_each_shard(reduce_function function, gt_tensor x, dim_set dims, gt_dtype dtype) {
  reduction r = {.dims = dims, .function = function, .dtype = dtype};
  op_call call = {.op = &REDUCE_SHARDS, .in = {x}, .attributes = &r};
  return gather_statistics(op_apply(&call), dims);
}

gt_tensor reduce_by_shard(reduce_function function, gt_tensor x, dim_set dims, gt_dtype dtype) {
  gt_tensor statistics = reduce_each_shard(function, x, dims, dtype);
  return is_split_along(x, dims) ? reduce_each_shard(function, statistics, dims, dtype)
                                 : statistics;
}

/* Sets best[0] to the extremes along one dimension, and best[1] to their positions. If all of a
 * line is the identity, an empty shard ties with it; but the first shard is never empty. */
static void locate_along(reduce_function function, gt_tensor x, int dim, gt_tensor *best) {
  reduction r = {1U << dim, true, function, gt_dtype_of(x), .with_index = true};
  op_call call = {.op = &REDUCE_SHARDS, .in = {x}, .attributes = &r};
  op_apply_all(&call, best);
  if (!is_split_along(x, r.dims))
    return;
  gt_tensor positions = gather_statistics(best[1], r.dims);
  call.in[0] = gather_statistics(best[0], r.dims);
  op_apply_all(&call, best);
  best[1] = gt_gather(positions, dim, best[1]);
}

static bool has_extreme(const op_call *call) {
  gt_shape shape = gt_shape_of(call->in[0]);
  return reduced_count(&shape, ((const reduction *)call->attributes)->dims) > 0 ||
         op_refuse(call, NULL, "a dimension that it reduces is empty");
}

static bool position_compose(const op_call *call, const gt_dtype *dtypes, gt_tensor *outputs) {
  (void)dtypes;
  const reduction *r = call->attributes;
  gt_shape shape = gt_shape_of(call->in[0]);
  gt_tensor best[MOST_OUTPUTS] = {call->in[0]};
  gt_tensor position = GT_NONE;
  int64_t stride = 1;
  if (!has_extreme(call))
    return false;
  for (int d = (int)shape.ndim - 1; d >= 0; d--) {
    if (!dim_set_has(r->dims, d))
      continue;
    locate_along((reduce_function)call->op->variant, best[0], d, best);
    position = handle_is_none(position)
                   ? best[1]
                   : gt_add(gt_gather(position, d, best[1]), gt_mul(best[1], gt_integer(stride)));
    stride *= shape.dims[d];
  }
  if (shape.ndim == 0)
    position = gt_zeros(shape, GT_I64, gt_layout_broadcast(gt_layout_of(best[0]).placement));
  outputs[0] = reduction_result(call, position, GT_I64);
  return true;
}

static bool extreme_compose(const op_call *call, const gt_dtype *dtypes, gt_tensor *outputs) {
  const reduction *r = call->attributes;
  if (!has_extreme(call))
    return false;
  gt_tensor extreme = reduce_by_shard((reduce_function)call->op->variant, call->in[0], r->dims,
                                      gt_dtype_of(call->in[0]));
  outputs[0] = reduction_result(call, extreme, dtypes[0]);
  return true;
}

static void extreme_backward(op_backward *pass) {
  const reduction *r = pass->attributes;
  gt_tensor x = without_partial(pass->op->name, pass->in[0]);
  gt_tensor extreme = reduction_kept(pass, pass->out[0]);
  gt_tensor chosen = gt_eq(as_dtype(x, gt_dtype_of(extreme)), extreme);
  pass->din[0] = share_among(chosen, reduction_kept(pass, pass->dout[0]), r->dims);
}

static bool truth_compose(const op_call *call, const gt_dtype *dtypes, gt_tensor *outputs) {
  (void)dtypes;
  const reduction *r = call->attributes;
  gt_tensor truth =
      reduce_by_shard((reduce_function)call->op->variant, call->in[0], r->dims, GT_BOOL);
  outputs[0] = reduction_result(call, truth, GT_BOOL);
  return true;
}

static bool logsumexp_compose(const op_call *call, const gt_dtype *dtypes, gt_tensor *outputs) {
  const reduction *r = call->attributes;
  gt_dtype dtype = dtype_is_float(dtypes[0]) ? dtypes[0] : GT_F32;
  gt_tensor x = dtype_is_float(dtypes[0]) ? call->in[0] : gt_cast(call->in[0], dtype);
  gt_dtype statistics = is_split_along(x, r->dims) ? dtype_compute(dtype) : dtype;
  gt_tensor result = reduce_by_shard(REDUCE_LOGSUMEXP, x, r->dims, statistics);
  outputs[0] = reduction_result(call, result, dtype);
  return true;
}

static void logsumexp_backward(op_backward *pass) {
  gt_tensor x = without_partial("logsumexp", pass->in[0]);
  gt_tensor weights = gt_exp(gt_sub(x, reduction_kept(pass, pass->out[0])));
  pass->din[0] = gt_mul(weights, reduction_kept(pass, pass->dout[0]));
}

/* Defines gt_NAME, and the rest of its op's fields. */
#define BY_SHARD(name, function, ...)                                                              \
  gt_tensor gt_##name(gt_tensor x, gt_dims dims, bool keep) {                                      \
    static const op definition = {                                                                 \
        REDUCTION_OP(#name), .variant = (function),                                                \
        .rule_text = "along a split, it moves one statistic for each shard", __VA_ARGS__};         \
    return reduction_apply(&definition, x, &dims, keep, 0);                                        \
  }

#define BOTH (INPUT(0) | OUTPUT(0))

BY_SHARD(max, REDUCE_MAX, .compose = extreme_compose, .backward = extreme_backward, .saves = BOTH)
BY_SHARD(min, REDUCE_MIN, .compose = extreme_compose, .backward = extreme_backward, .saves = BOTH)
BY_SHARD(argmax, REDUCE_MAX, .compose = position_compose)
BY_SHARD(argmin, REDUCE_MIN, .compose = position_compose)
BY_SHARD(any, REDUCE_ANY, .compose = truth_compose)
BY_SHARD(all, REDUCE_ALL, .compose = truth_compose)
BY_SHARD(logsumexp, REDUCE_LOGSUMEXP, .compose = logsumexp_compose, .backward = logsumexp_backward,
         .saves = BOTH)
