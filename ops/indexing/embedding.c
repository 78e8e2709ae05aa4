/* The options of an embedding, and bags of its rows. */
#include "ops/shaping/compose.h"
#include "runtime/options.h"

#include <inttypes.h>

/* Gives the rows of an embedding as they are, and scales their gradients. */
static bool pass_rows(const op_call *call, const gt_dtype *dtypes, gt_tensor *outputs) {
  outputs[0] = gt_cast(call->in[0], dtypes[0]);
  return true;
}

static void scale_rows(op_backward *pass) {
  const gt_tensor zero = gt_integer(0);
  const gt_tensor divisor = pass->in[1];
  pass->din[0] = gt_dtype_of(divisor) == GT_BOOL
                     ? gt_where(divisor, pass->dout[0], zero)
                     : gt_where(gt_eq(divisor, zero), zero, gt_div(pass->dout[0], divisor));
}

static const op SCALE_GRADIENT = {COMPOSED("scale_gradient", "rows,divisor", 2, 2, pass_rows, NULL),
                                  .internal = true, .backward = scale_rows, .saves = INPUT(1)};

static void limit_norms(gt_tensor table, gt_tensor ids, double most, double order) {
  const bool recording = gt_set_grad_enabled(false);
  gt_tensor rows = gt_embedding(table, ids);
  gt_tensor norms = gt_norm(rows, order, GT_DIMS(-1), true);
  gt_tensor shrunk = gt_mul(rows, gt_div(gt_scalar(most), gt_add(norms, gt_scalar(1e-7))));
  gt_index_put(table, &ids, 1, gt_where(gt_gt(norms, gt_scalar(most)), shrunk, rows),
               GT_OPTIONS(gt_scatter_options, .in_place = true));
  gt_set_grad_enabled(recording);
}

gt_tensor gt_embedding_with(gt_tensor table, gt_tensor ids, const gt_embedding_options *options) {
  gt_embedding_options o;
  if (!handle_resolve("embedding", table) || !handle_resolve("embedding", ids) ||
      !options_read("embedding", &o, sizeof o, options))
    return FAILED;
  const int64_t count = gt_shape_of(table).dims[0];
  if (o.use_padding_index && (o.padding_index < -count || o.padding_index >= count)) {
    gt_fail("embedding: the padding index %" PRId64 " is not one of %" PRId64 " rows",
            o.padding_index, count);
    return FAILED;
  }
  gt_scope scope = gt_scope_begin();
  if (o.max_norm > 0)
    limit_norms(table, ids, o.max_norm, option_or(o.norm_order, 2));
  gt_tensor rows = gt_embedding(table, ids);
  if (gt_is_null(rows) || !gt_requires_grad(rows) || !(o.use_padding_index || o.scale_by_frequency))
    return gt_scope_return(scope, rows);
  gt_tensor divisor = gt_integer(1);
  if (o.use_padding_index)
    divisor = gt_ne(ids, gt_integer(o.padding_index + (o.padding_index < 0 ? count : 0)));
  if (o.scale_by_frequency) {
    gt_tensor uses =
        gt_index_put(gt_zeros(GT_SHAPE(count), GT_I64, everywhere(ids)), &ids, 1, divisor,
                     GT_OPTIONS(gt_scatter_options, .combine = GT_COMBINE_SUM));
    divisor = gt_index(uses, &ids, 1);
  }
  return gt_scope_return(
      scope, op_apply(&(op_call){.op = &SCALE_GRADIENT, .in = {rows, gt_unsqueeze(divisor, -1)}}));
}

static bool bags_check(gt_tensor table, gt_tensor ids, gt_tensor offsets, gt_tensor weights,
                       gt_combine combine) {
  const char *name = "embedding_bag";
  const bool has_offsets = !handle_is_none(offsets);
  if (!handle_resolve(name, table) || !handle_resolve(name, ids) ||
      (has_offsets && !handle_resolve(name, offsets)) ||
      (!handle_is_none(weights) && !handle_resolve(name, weights)))
    return false;
  const gt_shape shape = gt_shape_of(ids);
  if (shape.ndim != 2 - has_offsets || (has_offsets && gt_shape_of(offsets).ndim != 1))
    return gt_fail("%s: it takes a matrix of ids, or a vector of them and one of offsets", name);
  if (combine != GT_COMBINE_SUM && combine != GT_COMBINE_MEAN && combine != GT_COMBINE_MAX)
    return gt_fail("%s: a bag gives its sum, its mean or its maximum", name);
  if (handle_is_none(weights))
    return true;
  const gt_shape weighted = gt_shape_of(weights);
  return (combine == GT_COMBINE_SUM && shape_equal(&weighted, &shape)) ||
         gt_fail("%s: only a sum takes weights, and they have the shape of the ids", name);
}

gt_tensor gt_embedding_bag(gt_tensor table, gt_tensor ids, gt_tensor offsets, gt_tensor weights,
                           gt_combine combine, const gt_embedding_options *options) {
  gt_embedding_options o;
  if (!bags_check(table, ids, offsets, weights, combine) ||
      !options_read("embedding_bag", &o, sizeof o, options))
    return FAILED;
  gt_scope scope = gt_scope_begin();
  const gt_shape shape = gt_shape_of(ids);
  const gt_shape flat = GT_SHAPE(shape_count(&shape));
  if (handle_is_none(offsets))
    offsets = gt_mul(count_from(0, shape.dims[0], 1, ids), gt_integer(shape.dims[1]));
  ids = gt_reshape(ids, flat);
  gt_tensor rows = gt_embedding_with(table, ids, options);
  if (gt_is_null(rows))
    return gt_scope_return(scope, FAILED);
  if (!handle_is_none(weights))
    rows = gt_mul(rows, gt_unsqueeze(gt_reshape(weights, flat), 1));
  /* Padding goes to a spare bag, and an id before the first offset is out of range. */
  const int64_t bags = gt_size(offsets, 0);
  const gt_tensor begun =
      gt_searchsorted(as_dtype(offsets, GT_I64), count_from(0, flat.dims[0], 1, ids), true);
  gt_tensor bag = gt_where(gt_eq(begun, gt_integer(0)), gt_integer(bags + (bags > 0)),
                           gt_sub(begun, gt_integer(1)));
  if (o.use_padding_index) {
    const int64_t padding = o.padding_index + (o.padding_index < 0 ? gt_size(table, 0) : 0);
    bag = gt_where(gt_eq(ids, gt_integer(padding)), gt_integer(bags), bag);
  }
  const gt_tensor all = gt_index_put(
      gt_zeros(GT_SHAPE(bags + 1, gt_size(table, 1)), gt_dtype_of(table), everywhere(ids)), &bag, 1,
      rows,
      GT_OPTIONS(gt_scatter_options, .combine = combine,
                 .exclude_base = combine != GT_COMBINE_SUM));
  return gt_scope_return(scope, gt_slice(all, 0, 0, bags, 1));
}
