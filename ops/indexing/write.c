/* Writing with NumPy's indices, the scatters, and what is made of them. */
#include "engine/write.h"
#include "engine/autograd/tape.h"
#include "engine/parameter/layouts.h"
#include "ops/indexing/select.h"
#include "ops/shaping/indexing.h"
#include "runtime/options.h"

typedef struct writing {
  gt_scatter_options options;
  gt_tensor constant; /* or GT_NONE, if the values are a tensor */
  int64_t dim;        /* of a scatter */
  int count;          /* of a list of indices */
  bool overwrites;    /* the kernel may write into the base itself */
} writing;

static gt_tensor identity_of(gt_combine how, gt_dtype dtype) {
  if (how == GT_COMBINE_MAX)
    return dtype_is_float(dtype) ? gt_scalar(-INFINITY) : gt_integer(INT64_MIN);
  if (how == GT_COMBINE_MIN)
    return dtype_is_float(dtype) ? gt_scalar(INFINITY) : gt_integer(INT64_MAX);
  return gt_scalar(how == GT_COMBINE_PRODUCT);
}

static gt_tensor divide_by_counts(gt_tensor sums, const selection *where, gt_shape shape,
                                  bool counts_base) {
  gt_tensor counts = gt_full(gt_shape_of(sums), counts_base, GT_I64,
                             layout_replace(gt_layout_of(sums), GT_P, GT_B));
  counts = selection_write(counts, where, constant_like(gt_scalar(1), GT_I64, shape, sums),
                           GT_COMBINE_SUM, false);
  counts = gt_maximum(counts, gt_integer(1));
  return dtype_is_float(gt_dtype_of(sums)) ? gt_div(sums, counts) : gt_floor_divide(sums, counts);
}

static gt_tensor combine(const char *caller, gt_tensor base, const selection *where,
                         gt_tensor values, const writing *w) {
  const gt_combine how = w->options.combine;
  const gt_shape whole = gt_shape_of(base);
  const gt_dtype dtype = gt_dtype_of(base);
  const bool replaces = how == GT_COMBINE_REPLACE;
  const gt_dtype taken = replaces || dtype_is_float(dtype) ? dtype : GT_I64;
  gt_shape shape;
  if (!selection_shape(caller, &whole, where, &shape))
    return FAILED;
  gt_shape given = handle_is_none(values) ? GT_SCALAR : gt_shape_of(values);
  gt_shape both = shape;
  if (!shape_broadcast(&both, &given) || !shape_equal(&both, &shape)) {
    gt_fail("%s: values of %s do not broadcast to the selection, which is %s", caller,
            shape_text(&given).text, shape_text(&shape).text);
    return FAILED;
  }
  if (replaces && shape_count(&shape) > UINT32_MAX) {
    gt_fail("%s: it replaces fewer than 2^32 elements at once", caller);
    return FAILED;
  }
  values = handle_is_none(values) ? constant_like(w->constant, dtype, GT_SCALAR, base)
                                  : as_dtype(values, dtype);
  values = as_dtype(values, taken);
  values = shape_equal(&given, &shape) ? values : gt_expand(values, shape);
  const bool excludes = w->options.exclude_base && !replaces;
  const bool overwrites = w->overwrites && (replaces || dtype_compute(dtype) == dtype) &&
                          !excludes && how != GT_COMBINE_MEAN;
  if (gt_is_null(values) || (overwrites && !tensor_begin_write(caller, handle_peek(base))))
    return FAILED;
  gt_tensor table = as_dtype(base, taken);
  if (excludes)
    table =
        selection_write(table, where, constant_like(identity_of(how, taken), taken, shape, base),
                        GT_COMBINE_REPLACE, false);
  table = selection_write(table, where, values, how == GT_COMBINE_MEAN ? GT_COMBINE_SUM : how,
                          overwrites);
  if (how == GT_COMBINE_MEAN && !gt_is_null(table))
    table = divide_by_counts(table, where, shape, !excludes);
  return as_dtype(table, dtype);
}

static bool may_share_memory(const tensor *a, const tensor *b) {
  return a->version.writes == b->version.writes ||
         (a->value.memory && b->value.memory && a->value.memory->fixed && b->value.memory->fixed);
}

static bool can_overwrite(const op_call *call) {
  const tensor *base = handle_peek(call->in[TABLE]);
  if (base->version.link || base->version.is_view || tensor_is_gathered_for_use(base))
    return false;
  for (int i = 0; i < call->op->inputs; i++) {
    const tensor *t = handle_peek(call->in[i]);
    if (t && ((tape_recording && tensor_requires_grad(t)) || (i > 0 && may_share_memory(base, t))))
      return false;
  }
  return true;
}

/* The call's values may be a constant. */
static gt_tensor write_apply(op_call *call, writing *w, const gt_scatter_options *options) {
  const char *caller = call->op->name;
  const gt_tensor base = call->in[TABLE];
  call->attributes = w;
  if (handle_is_constant(call->in[VALUES])) {
    w->constant = call->in[VALUES];
    call->in[VALUES] = GT_NONE;
  } else if (!handle_resolve(caller, call->in[VALUES])) {
    return FAILED;
  }
  if (!handle_resolve(caller, base) ||
      !options_read(caller, &w->options, sizeof w->options, options))
    return FAILED;
  if ((unsigned)w->options.combine > GT_COMBINE_MEAN) {
    gt_fail("%s: %d is not a way to combine", caller, w->options.combine);
    return FAILED;
  }
  if (!w->options.in_place)
    return op_apply(call);
  gt_scope scope = gt_scope_begin();
  w->overwrites = can_overwrite(call);
  /* The tape saves the base of these, and their result, which the write must not spoil. */
  if (w->options.combine > GT_COMBINE_SUM && !w->overwrites)
    call->in[TABLE] = gt_contiguous(base);
  gt_tensor result = op_apply(call);
  const bool done = !gt_is_null(result) &&
                    (handle_peek(result) == handle_peek(base) || gt_write(base, NULL, result));
  return gt_scope_return(scope, done ? handle_create(tensor_retain(handle_peek(base))) : FAILED);
}

/* One value under one mask needs no positions, so nothing is read. */
static gt_tensor fill_masked(gt_tensor base, gt_tensor mask, gt_tensor value, const writing *w) {
  const gt_dtype dtype = gt_dtype_of(base);
  gt_shape shape = gt_shape_of(mask);
  while (shape.ndim < gt_shape_of(base).ndim)
    shape.dims[shape.ndim++] = 1;
  value = handle_is_none(value) ? constant_like(w->constant, dtype, GT_SCALAR, base)
                                : as_dtype(value, dtype);
  return gt_where(gt_reshape(mask, shape), value, base);
}

static bool index_put_compose(const op_call *call, const gt_dtype *dtypes, gt_tensor *outputs) {
  const writing *w = call->attributes;
  const gt_tensor base = call->in[TABLE];
  const gt_tensor values = call->in[VALUES];
  if (w->count == 1 && dtypes[FIRST_INDEX] == GT_BOOL && w->options.combine == GT_COMBINE_REPLACE &&
      (handle_is_none(values) || gt_shape_of(values).ndim == 0)) {
    const gt_shape shape = gt_shape_of(base);
    if (!mask_fits("index_put", &shape, 0, call->in[FIRST_INDEX]))
      return false;
    outputs[0] = fill_masked(base, call->in[FIRST_INDEX], values, w);
    return true;
  }
  selection where;
  if (!selection_from_list("index_put", base, call->in + FIRST_INDEX, w->count, &where))
    return false;
  outputs[0] = combine("index_put", base, &where, values, w);
  return true;
}

#define WRITE_RULE                                                                                 \
  "any dimension may be split; values that are split along an index are gathered, or if they are " \
  "summed and as many as the base, give P"

static const op INDEX_PUT = {COMPOSED("index_put", "base,values,an index", 1, SELECTION_INPUTS,
                                      index_put_compose, WRITE_RULE)};

gt_tensor gt_index_put(gt_tensor base, const gt_tensor *indices, int count, gt_tensor values,
                       const gt_scatter_options *options) {
  op_call call = {.op = &INDEX_PUT, .in = {base, values}};
  if (count < 1 || count > GT_MAX_DIMS || !indices) {
    gt_fail("index_put: it needs from 1 to %d indices", GT_MAX_DIMS);
    return FAILED;
  }
  memcpy(call.in + FIRST_INDEX, indices, (size_t)count * sizeof *indices);
  return write_apply(&call, &(writing){.count = count}, options);
}

static bool scatter_compose(const op_call *call, const gt_dtype *dtypes, gt_tensor *outputs) {
  const writing *w = call->attributes;
  const gt_tensor base = call->in[TABLE];
  const gt_shape index = gt_shape_of(call->in[FIRST_INDEX]);
  gt_tensor source = call->in[VALUES];
  int64_t dim = w->dim;
  if (!dim_resolve(call->op->name, gt_shape_of(base).ndim, &dim))
    return false;
  if (!dtype_is_index(dtypes[FIRST_INDEX]) || (dtypes[VALUES] && dtypes[VALUES] != dtypes[TABLE]))
    return op_refuse(call, "Use gt_cast", "it needs an i32 or i64 index, and one other dtype");
  if (!covers_index(base, &index, dim) || (dtypes[VALUES] && !covers_index(source, &index, -1)))
    return op_refuse(call, NULL,
                     "the index must fit within the source, and off dimension %d within the base",
                     (int)dim);
  selection where = {.by_element = true};
  where.index[dim] = call->in[FIRST_INDEX];
  source = dtypes[VALUES] ? trim_to_index(source, &index, -1) : source;
  outputs[0] = combine(call->op->name, base, &where, source, w);
  return true;
}

#define SCATTER_OP(op_name)                                                                        \
  {                                                                                                \
    .name = (op_name), .operands = "base,source,index", .inputs = 3, .optional = INPUT(VALUES),    \
    .compose = scatter_compose, .rule_text = "as index_put"                                        \
  }
static const op SCATTER = SCATTER_OP("scatter");
static const op SCATTER_ADD = SCATTER_OP("scatter_add");

gt_tensor gt_scatter(gt_tensor base, int64_t dim, gt_tensor index, gt_tensor source,
                     const gt_scatter_options *options) {
  return write_apply(&(op_call){.op = &SCATTER, .in = {base, source, index}},
                     &(writing){.dim = dim}, options);
}

gt_tensor gt_scatter_add(gt_tensor base, int64_t dim, gt_tensor index, gt_tensor source) {
  return write_apply(&(op_call){.op = &SCATTER_ADD, .in = {base, source, index}},
                     &(writing){.dim = dim},
                     GT_OPTIONS(gt_scatter_options, .combine = GT_COMBINE_SUM));
}

static bool masked_scatter_compose(const op_call *call, const gt_dtype *dtypes,
                                   gt_tensor *outputs) {
  gt_shape shape = gt_shape_of(call->in[0]);
  const gt_shape given = gt_shape_of(call->in[1]);
  if (dtypes[1] != GT_BOOL || dtypes[0] != dtypes[2])
    return op_refuse(call, "Use gt_cast", "it needs a bool mask, and one other dtype");
  if (!shape_broadcast(&shape, &given))
    return op_refuse(call, NULL, "the shapes of x and the mask do not broadcast");
  gt_tensor mask = gt_expand(call->in[1], shape);
  gt_tensor flat = gt_reshape(mask, GT_SHAPE(shape_count(&shape)));
  /* Position 0 is a spare one, for the elements that stay. Too short a source is a bad index. */
  gt_tensor places = gt_reshape(gt_where(flat, gt_cumsum(flat, 0), gt_integer(0)), shape);
  const gt_shape source = gt_shape_of(call->in[2]);
  gt_tensor padded = gt_pad(gt_reshape(call->in[2], GT_SHAPE(shape_count(&source))), 0, 1, 0, 0);
  outputs[0] = gt_where(mask, gt_index(padded, &places, 1), call->in[0]);
  return true;
}

static const op MASKED_SCATTER = {COMPOSED("masked_scatter", "x,mask,source", 3, 3,
                                           masked_scatter_compose,
                                           "keeps the splits of x; the mask and the source are "
                                           "gathered")};

gt_tensor gt_masked_scatter(gt_tensor x, gt_tensor mask, gt_tensor source) {
  return op_apply(&(op_call){.op = &MASKED_SCATTER, .in = {x, mask, source}});
}

static bool one_hot_compose(const op_call *call, const gt_dtype *dtypes, gt_tensor *outputs) {
  int64_t classes = *(const int64_t *)call->attributes;
  if (!dtype_is_index(dtypes[0]))
    return op_refuse(call, "Use gt_cast", "the labels must be i32 or i64");
  gt_tensor labels = gt_unsqueeze(without_partial("one_hot", call->in[0]), -1);
  if (classes < 0) {
    const double largest = gt_item(gt_max(labels, GT_ALL_DIMS, false));
    classes = largest >= 0 && largest < 0x1p62 ? (int64_t)largest + 1 : 0;
  }
  if (gt_is_null(labels))
    return false;
  gt_shape shape = gt_shape_of(labels);
  shape.dims[shape.ndim - 1] = classes;
  outputs[0] = gt_scatter(gt_zeros(shape, GT_I64, gt_layout_of(labels)), -1, labels, gt_scalar(1),
                          GT_OPTIONS(gt_scatter_options, .in_place = true));
  return true;
}

static const op ONE_HOT = {
    COMPOSED("one_hot", "labels", 1, 1, one_hot_compose, "keeps every split")};

gt_tensor gt_one_hot(gt_tensor labels, int64_t classes) {
  return op_apply(&(op_call){.op = &ONE_HOT, .in = {labels}, .attributes = &classes});
}
