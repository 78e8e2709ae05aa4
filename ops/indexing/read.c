/* Reading with NumPy's indices and with masks. Where the data decides a shape, each rank works on
 * its own rows, and the ranks' results are then joined and evened out. */
#include "ops/indexing/select.h"

#include <inttypes.h>

typedef struct listing {
  int64_t rows;
  int64_t origin; /* the plan does not depend on it */
} listing;

static bool count_infer(const op_call *call, layout_rule *rule) {
  (void)call;
  rule->out[0].shape = GT_SHAPE(ceil_div(shape_count(&rule->in[0].shape), NONZERO_TILE));
  rule->out[0].dtype = GT_I64;
  return true;
}

static void count_run(const op_run *run) {
  kernel_nonzero(run->device, &(nonzero_args){run->in[0], run->out[0]});
}

static bool list_infer(const op_call *call, layout_rule *rule) {
  rule->out[0].shape = GT_SHAPE(((const listing *)call->attributes)->rows, rule->in[0].shape.ndim);
  rule->out[0].dtype = GT_I64;
  return true;
}

enum { EXACT, PADDED }; /* `variant` */

static void list_run(const op_run *run) {
  if (run->op->variant == PADDED)
    array_fill(run->out[0], -1);
  kernel_nonzero(run->device, &(nonzero_args){run->in[0], run->in[1], run->out[0],
                                              ((const listing *)run->attributes)->origin});
}

static const op COUNT = {.name = "count_tiles",
                         .operands = "mask",
                         .inputs = 1,
                         .internal = true,
                         .infer = count_infer,
                         .run = count_run};

#define LIST_OP(kind)                                                                              \
  {                                                                                                \
    .name = "list_nonzero", .operands = "mask,counts", .inputs = 2, .internal = true,              \
    .variant = (kind), .attribute_bytes = sizeof(listing), .planned_bytes = sizeof(int64_t),       \
    .infer = list_infer, .run = list_run                                                           \
  }
static const op LISTS[] = {LIST_OP(EXACT), LIST_OP(PADDED)};

/* Of a mask with dimensions. With negative `rows`, it reads their number. */
static gt_tensor list_true(gt_tensor mask, int64_t rows, int64_t origin) {
  gt_tensor ends = gt_cumsum(op_apply(&(op_call){.op = &COUNT, .in = {mask}}), 0);
  listing l = {rows, origin};
  if (rows < 0) {
    const double found = gt_size(ends, 0) > 0 ? gt_item(gt_slice(ends, 0, -1, INT64_MAX, 1)) : 0;
    if (!(found >= 0))
      return FAILED;
    l.rows = (int64_t)found;
  }
  return op_apply(&(op_call){.op = &LISTS[rows >= 0], .in = {mask, ends}, .attributes = &l});
}

/* Split along dimension 0 wherever `t` is split, so that the shards follow each other. */
static gt_layout by_rows(gt_tensor t) {
  gt_layout layout = layout_replace(gt_layout_of(t), GT_P, GT_B);
  for (int d = 1; d < GT_MAX_DIMS; d++)
    layout = layout_replace(layout, GT_S(d), GT_S(0));
  return layout;
}

static bool is_local(gt_tensor t) {
  return gt_layout_of(t).placement->local;
}

static bool nonzero_compose(const op_call *call, const gt_dtype *dtypes, gt_tensor *outputs) {
  const int64_t rows = *(const int64_t *)call->attributes;
  const int64_t ndim = gt_shape_of(call->in[0]).ndim;
  gt_tensor mask = dtypes[0] == GT_BOOL ? call->in[0] : gt_ne(call->in[0], gt_integer(0));
  mask = ndim ? mask : gt_unsqueeze(mask, 0);
  if (gt_is_null(mask))
    return false;
  if (rows >= 0 || is_local(mask)) {
    mask = convert_layout("nonzero", mask, everywhere(mask));
    outputs[0] = list_true(mask, rows, 0);
  } else {
    const gt_layout layout = by_rows(mask);
    const gt_shape shape = gt_shape_of(mask);
    const int64_t origin = shard_box(&shape, &layout, layout.placement->me).offset[0];
    gt_tensor part = gt_to_local(convert_layout("nonzero", mask, layout));
    outputs[0] = gt_to_global(list_true(part, rows, origin), layout);
  }
  if (ndim == 0)
    outputs[0] = gt_slice(outputs[0], 1, 0, 0, 1);
  return true;
}

static const op NONZERO = {COMPOSED("nonzero", "x", 1, 1, nonzero_compose,
                                    "a split gives even shards of the rows; with a number of rows, "
                                    "the mask is gathered")};

gt_tensor gt_nonzero(gt_tensor x, int64_t rows) {
  return op_apply(&(op_call){.op = &NONZERO, .in = {x}, .attributes = &rows});
}

bool mask_fits(const char *caller, const gt_shape *table, int64_t first, gt_tensor mask) {
  const gt_shape shape = gt_shape_of(mask);
  bool fits = shape.ndim > 0 && first + shape.ndim <= table->ndim;
  for (int d = 0; fits && d < shape.ndim; d++)
    fits = shape.dims[d] == table->dims[first + d];
  return fits || gt_fail("%s: a mask of %s does not fit %s from dimension %" PRId64, caller,
                         shape_text(&shape).text, shape_text(table).text, first);
}

bool selection_from_list(const char *caller, gt_tensor table, const gt_tensor *indices, int count,
                         selection *where) {
  const gt_shape shape = gt_shape_of(table);
  *where = (selection){0};
  bool has_index = false;
  for (int i = 0, d = 0; i < count; i++) {
    if (d >= shape.ndim)
      return gt_fail("%s: there are too many indices for %s", caller, shape_text(&shape).text);
    const gt_dtype dtype = handle_is_none(indices[i]) ? GT_DTYPE_DEFAULT : gt_dtype_of(indices[i]);
    has_index |= dtype != GT_DTYPE_DEFAULT;
    if (dtype != GT_BOOL) {
      if (dtype && !dtype_is_index(dtype))
        return gt_fail("%s: an index must be i32, i64 or bool, not %s. Use gt_cast", caller,
                       gt_dtype_name(dtype));
      where->index[d++] = indices[i];
      continue;
    }
    if (!mask_fits(caller, &shape, d, indices[i]))
      return false;
    gt_tensor found = gt_nonzero(indices[i], -1);
    if (gt_is_null(found))
      return false;
    for (int64_t column = 0; column < gt_size(found, 1); column++)
      where->index[d++] = gt_squeeze(gt_slice(found, 1, column, column + 1, 1), GT_DIMS(1));
  }
  return has_index || gt_fail("%s: it needs one index at least", caller);
}

static gt_tensor read_list(const char *caller, gt_tensor x, const gt_tensor *indices, int count) {
  const gt_shape whole = gt_shape_of(x);
  selection where;
  gt_shape shape;
  return selection_from_list(caller, x, indices, count, &where) &&
                 selection_shape(caller, &whole, &where, &shape)
             ? selection_read(x, &where)
             : FAILED;
}

/* With the dimensions that the mask covers merged, a position is one number. */
static gt_tensor read_whole_mask(const char *caller, gt_tensor x, gt_tensor mask) {
  const gt_shape shape = gt_shape_of(x);
  const int64_t covered = gt_shape_of(mask).ndim;
  gt_shape merged = GT_SHAPE(shape_span(&shape, 0, covered));
  for (int64_t d = covered; d < shape.ndim; d++)
    merged.dims[merged.ndim++] = shape.dims[d];
  if (!is_split_along(mask, ~(dim_set)0)) {
    x = gt_reshape(x, merged);
    mask = gt_reshape(mask, GT_SHAPE(merged.dims[0]));
  }
  return gt_is_null(x) || gt_is_null(mask) ? FAILED : read_list(caller, x, &mask, 1);
}

/* The mask covers the first dimensions of x. */
static gt_tensor read_masked(const char *caller, gt_tensor x, gt_tensor mask) {
  const gt_shape shape = gt_shape_of(x);
  if (!mask_fits(caller, &shape, 0, mask))
    return FAILED;
  const dim_set covered = (1U << gt_shape_of(mask).ndim) - 1;
  if (!is_split_along(x, covered))
    return read_whole_mask(caller, x, mask);
  const gt_layout layout = by_rows(x);
  mask = gt_to_local(convert_layout(caller, mask, layout));
  x = gt_to_local(convert_layout(caller, x, layout));
  return gt_is_null(x) || gt_is_null(mask) ? FAILED
                                           : gt_to_global(read_whole_mask(caller, x, mask), layout);
}

static bool index_compose(const op_call *call, const gt_dtype *dtypes, gt_tensor *outputs) {
  const int count = *(const int *)call->attributes;
  outputs[0] = count == 1 && dtypes[1] == GT_BOOL
                   ? read_masked("index", call->in[0], call->in[1])
                   : read_list("index", call->in[0], call->in + 1, count);
  return true;
}

static const op INDEX = {COMPOSED("index", "x,an index", 1, 1 + GT_MAX_DIMS, index_compose,
                                  "any dimension may be split; a split of an indexed one gives P, "
                                  "or under a lone mask even shards")};

gt_tensor gt_index(gt_tensor x, const gt_tensor *indices, int count) {
  op_call call = {.op = &INDEX, .in = {x}, .attributes = &count};
  if (count < 1 || count > GT_MAX_DIMS || !indices) {
    gt_fail("index: it needs from 1 to %d indices", GT_MAX_DIMS);
    return FAILED;
  }
  memcpy(call.in + 1, indices, (size_t)count * sizeof *indices);
  return op_apply(&call);
}

static bool masked_select_compose(const op_call *call, const gt_dtype *dtypes, gt_tensor *outputs) {
  gt_shape shape = GT_SHAPE(1);
  const gt_shape given[] = {gt_shape_of(call->in[0]), gt_shape_of(call->in[1])};
  if (dtypes[1] != GT_BOOL)
    return op_refuse(call, "Make one with a comparison", "the mask must be bool");
  if (!shape_broadcast(&shape, &given[0]) || !shape_broadcast(&shape, &given[1]))
    return op_refuse(call, NULL, "the shapes do not broadcast");
  outputs[0] =
      read_masked("masked_select", gt_expand(call->in[0], shape), gt_expand(call->in[1], shape));
  return true;
}

static const op MASKED_SELECT = {
    COMPOSED("masked_select", "x,mask", 2, 2, masked_select_compose, "a split gives even shards")};

gt_tensor gt_masked_select(gt_tensor x, gt_tensor mask) {
  return op_apply(&(op_call){.op = &MASKED_SELECT, .in = {x, mask}});
}
