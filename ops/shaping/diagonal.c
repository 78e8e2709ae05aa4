/* Diagonals: the view of one, and the matrices that are made from them. */
#include "ops/shaping/compose.h"
#include "runtime/error.h"

#include <stdlib.h>

typedef struct diagonal {
  int64_t dims[2], sizes[2], starts[2];
} diagonal;

static int64_t length_of(const diagonal *of) {
  return max64(min64(of->sizes[0] - of->starts[0], of->sizes[1] - of->starts[1]), 0);
}

/* The diagonal keeps the split of one of the two dimensions, if it runs through all of that. */
static bool diagonal_infer(const op_call *call, layout_rule *rule) {
  const diagonal *of = call->attributes;
  rule_operand *in = &rule->in[0];
  rule_operand *out = &rule->out[0];
  operand_number_factors(in);
  for (int d = 0; d < in->shape.ndim; d++) {
    if (d == of->dims[0] || d == of->dims[1])
      continue;
    out->factors[out->shape.ndim] = in->factors[d];
    out->shape.dims[out->shape.ndim++] = in->shape.dims[d];
  }
  factor *kept = &out->factors[out->shape.ndim];
  out->shape.dims[out->shape.ndim++] = length_of(of);
  for (int i = 0; i < 2; i++) {
    factor *own = &in->factors[of->dims[i]];
    const bool keeps = of->sizes[i] == length_of(of) &&
                       (!*kept && (i == 1 || layout_shards(&in->layout, of->dims[1]) == 1 ||
                                   of->sizes[1] != length_of(of)));
    if (keeps)
      *kept = *own;
    else
      *own = 0;
  }
  rule_split_elsewhere(rule);
  return true;
}

static bool diagonal_view(const op_run *run, array *out) {
  const diagonal *of = run->attributes;
  const int64_t last = out->shape.ndim - 1;
  array corner = *run->in[0];
  for (int i = 0; i < 2; i++)
    if (corner.shape.dims[of->dims[i]] == of->sizes[i])
      corner = array_slice(&corner, of->dims[i], of->starts[i] + run->out_box->offset[last], 1, 1);
  out->data = corner.data;
  for (int d = 0, next = 0; d < corner.shape.ndim; d++)
    if (d != of->dims[0] && d != of->dims[1])
      out->stride[next++] = corner.stride[d];
  out->stride[last] = run->in[0]->stride[of->dims[0]] + run->in[0]->stride[of->dims[1]];
  return true;
}

/* `values` have the shape of the diagonal's view. */
static gt_tensor put_diagonal(gt_tensor base, const diagonal *of, gt_tensor values, bool in_place) {
  const int64_t ndim = gt_shape_of(base).ndim;
  const int64_t low = min64(of->dims[0], of->dims[1]);
  const int64_t at = llabs(of->dims[0] - of->dims[1]) == 1 ? low : 0;
  gt_tensor indices[GT_MAX_DIMS] = {0};
  for (int i = 0; i < 2; i++)
    indices[of->dims[i]] = count_from(of->starts[i], gt_size(values, -1), 1, base);
  gt_dims order = {.ndim = ndim - 1};
  for (int d = 0; d < order.ndim; d++)
    order.dims[d] = d == at ? order.ndim - 1 : d - (d > at);
  return gt_index_put(base, indices, (int)ndim, gt_permute(values, order),
                      GT_OPTIONS(gt_scatter_options, .in_place = in_place));
}

static bool diagonal_write_back(const void *attributes, gt_tensor view, gt_tensor base,
                                const int64_t *start, gt_tensor source) {
  const diagonal *of = attributes;
  const gt_shape shape = gt_shape_of(view);
  const gt_shape written = gt_shape_of(source);
  gt_tensor all = shape_equal(&shape, &written) ? source : gt_contiguous(view);
  return (all.id == source.id || gt_write(all, start, source)) &&
         !gt_is_null(put_diagonal(base, of, all, true));
}

/* A split of the diagonal becomes one of the first of its dimensions. */
static gt_tensor embed(gt_tensor values, const diagonal *of, const gt_shape *shape) {
  const int64_t last = shape->ndim - 2;
  const gt_layout given = gt_layout_of(values);
  gt_layout layout = given;
  for (int axis = 0; axis < placement_axes(given.placement); axis++)
    for (int d = 0, next = 0; d < shape->ndim; d++)
      if (d != of->dims[1] && given.sbp[axis] == GT_S(d == of->dims[0] ? last : next++))
        layout.sbp[axis] = GT_S(d);
  return put_diagonal(gt_zeros(*shape, gt_dtype_of(values), layout), of, values, false);
}

static void diagonal_backward(op_backward *pass) {
  pass->din[0] = embed(pass->dout[0], pass->attributes, &pass->input[0].shape);
}

static const op DIAGONAL = {
    .name = "diagonal",
    .operands = "x",
    .inputs = 1,
    .attribute_bytes = sizeof(diagonal),
    .planned_bytes = sizeof(diagonal),
    .compared_bytes = sizeof(diagonal),
    .linear = "0",
    .rule_text = "keeps a split of a dimension that the diagonal spans, and of the others",
    .infer = diagonal_infer,
    .view = diagonal_view,
    .write_back = diagonal_write_back,
    .backward = diagonal_backward};

static bool find_diagonal(const char *caller, int64_t ndim, int64_t offset, diagonal *of) {
  const int64_t farthest = (int64_t)1 << 60;
  if (!dim_resolve(caller, ndim, &of->dims[0]) || !dim_resolve(caller, ndim, &of->dims[1]))
    return false;
  of->starts[offset > 0] = offset < -farthest ? farthest : min64(llabs(offset), farthest);
  return of->dims[0] != of->dims[1] || gt_fail("%s: the two dimensions must differ", caller);
}

gt_tensor gt_diagonal(gt_tensor x, int64_t offset, int64_t rows, int64_t columns) {
  diagonal of = {{rows, columns}};
  if (!handle_resolve("diagonal", x) ||
      !find_diagonal("diagonal", gt_shape_of(x).ndim, offset, &of))
    return FAILED;
  for (int i = 0; i < 2; i++) {
    of.sizes[i] = gt_size(x, of.dims[i]);
    of.starts[i] = min64(of.starts[i], of.sizes[i]);
  }
  return op_apply(&(op_call){.op = &DIAGONAL, .in = {x}, .attributes = &of});
}

static bool embed_compose(const op_call *call, const gt_dtype *dtypes, gt_tensor *outputs) {
  (void)dtypes;
  const int64_t *given = call->attributes;
  const gt_shape values = gt_shape_of(call->in[0]);
  diagonal of = {{given[1], given[2]}};
  gt_shape shape = {.ndim = values.ndim + 1};
  if (values.ndim == 0 || values.ndim == GT_MAX_DIMS)
    return op_refuse(call, NULL, "it needs from 1 to %d dimensions", GT_MAX_DIMS - 1);
  if (!find_diagonal("diag_embed", shape.ndim, given[0], &of))
    return false;
  const int64_t side = values.dims[values.ndim - 1] + of.starts[0] + of.starts[1];
  for (int d = 0, next = 0; d < shape.ndim; d++)
    shape.dims[d] = d == of.dims[0] || d == of.dims[1] ? side : values.dims[next++];
  outputs[0] = shape_check("diag_embed", &shape) ? embed(call->in[0], &of, &shape) : FAILED;
  return true;
}

static const op DIAG_EMBED = {COMPOSED("diag_embed", "x", 1, 1, embed_compose,
                                       "keeps every split; that of the diagonal splits the rows")};

gt_tensor gt_diag_embed(gt_tensor x, int64_t offset, int64_t rows, int64_t columns) {
  const int64_t given[] = {offset, rows, columns};
  return op_apply(&(op_call){.op = &DIAG_EMBED, .in = {x}, .attributes = given});
}

gt_tensor gt_block_diag(const gt_tensor *blocks, int count) {
  int64_t width = 0;
  if (count < 1 || !blocks) {
    gt_fail("block_diag: it needs one matrix at least");
    return FAILED;
  }
  for (int i = 0; i < count; i++) {
    if (!handle_resolve("block_diag", blocks[i]))
      return FAILED;
    if (gt_shape_of(blocks[i]).ndim != 2 || gt_size(blocks[i], 1) > INT64_MAX / 2 - width) {
      gt_fail("block_diag: block %d is not a matrix, or is too wide", i);
      return FAILED;
    }
    width += gt_size(blocks[i], 1);
  }
  gt_scope scope = gt_scope_begin();
  gt_tensor *bands = checked_calloc((size_t)count, sizeof *bands);
  int64_t before = 0;
  for (int i = 0; i < count; before += gt_size(blocks[i++], 1))
    bands[i] = gt_pad(blocks[i], 1, before, width - before - gt_size(blocks[i], 1), 0);
  gt_tensor joined = gt_concat(bands, count, 0);
  free(bands);
  return gt_scope_return(scope, joined);
}
