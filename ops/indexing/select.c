/* Any dimension of the table may be split: a rank reads zeros for what it does not hold, and writes
 * only what it holds. */
#include "ops/indexing/select.h"

#include "ops/indexing/row_sums.h"

typedef struct request {
  int64_t by_element, overwrite;
  gt_shape table;
} request;

/* Where the dimensions of a table and of its indices go among those of the values. */
typedef struct arrangement {
  int64_t first_indexed;
  int64_t at;     /* the indices' first dimension */
  gt_shape index; /* their broadcast shape */
  gt_shape values;
  int64_t place[GT_MAX_DIMS]; /* of each dimension that has no index */
} arrangement;

/* `indices` has NULL for a dimension with none. Gives what is wrong, or NULL. */
static const char *arrange(const gt_shape *table, const gt_shape *const *indices, bool by_element,
                           arrangement *a) {
  *a = (arrangement){.first_indexed = -1};
  int64_t last = 0;
  int64_t count = 0;
  for (int d = 0; d < table->ndim; d++) {
    a->place[d] = d;
    if (!indices[d])
      continue;
    a->first_indexed = count++ ? a->first_indexed : d;
    last = d;
    if (!shape_broadcast(&a->index, indices[d]))
      return "the indices do not broadcast to one shape";
  }
  a->values = a->index;
  if (by_element)
    return NULL;
  a->at = last - a->first_indexed + 1 == count ? a->first_indexed : 0;
  a->values.ndim = table->ndim - count + a->index.ndim;
  if (a->values.ndim > GT_MAX_DIMS)
    return "the selection has too many dimensions";
  memcpy(a->values.dims + a->at, a->index.dims, (size_t)a->index.ndim * sizeof(int64_t));
  for (int64_t d = 0, next = 0; d < table->ndim; d++) {
    if (indices[d])
      continue;
    a->place[d] = next < a->at ? next : next + a->index.ndim;
    a->values.dims[a->place[d]] = table->dims[d];
    next++;
  }
  return NULL;
}

bool selection_shape(const char *caller, const gt_shape *table, const selection *where,
                     gt_shape *shape) {
  const gt_shape *indices[GT_MAX_DIMS] = {0};
  label shapes = {""};
  for (int d = 0; d < table->ndim; d++) {
    const tensor *index = handle_peek(where->index[d]);
    indices[d] = index ? &index->value.shape : NULL;
  }
  arrangement a;
  const char *problem = arrange(table, indices, where->by_element, &a);
  /* No kernel runs for an empty result, so none would find this. */
  for (int d = 0; !problem && d < table->ndim; d++)
    if (indices[d] && table->dims[d] == 0 && shape_count(&a.index) > 0)
      return gt_fail("%s: every index is out of range, since dimension %d is empty", caller, d);
  for (int d = 0; problem && d < table->ndim; d++)
    label_append(&shapes, "%s%s", d ? ", " : "", indices[d] ? shape_text(indices[d]).text : ":");
  *shape = a.values;
  return !problem || gt_fail("%s: %s: %s is indexed by %s", caller, problem, shape_text(table).text,
                             shapes.text);
}

/* With `splits_index`, the dimensions along which several values can name one element may be split.
 */
static void label_operands(layout_rule *rule, const request *r, rule_operand *table,
                           rule_operand *values, bool splits_index) {
  const gt_shape *indices[GT_MAX_DIMS] = {0};
  rule_operand *index = rule->in + FIRST_INDEX;
  for (int d = 0; d < r->table.ndim; d++)
    indices[d] = index[d].dtype ? &index[d].shape : NULL;
  arrangement a;
  arrange(&r->table, indices, r->by_element, &a);
  table->shape = r->table;
  values->shape = a.values;
  operand_number_factors(table);
  for (int d = 0; splits_index && d < a.index.ndim; d++)
    values->factors[a.at + d] = (factor)('a' + d);
  for (int d = 0; d < r->table.ndim; d++) {
    if (indices[d])
      continue;
    const bool is_whole = a.values.dims[a.place[d]] == r->table.dims[d];
    if (!is_whole || (r->overwrite && layout_shards(&table->layout, d) == 1))
      table->factors[d] = 0;
    values->factors[a.place[d]] = table->factors[d];
  }
  for (int d = 0; d < r->table.ndim; d++) {
    const int64_t first = a.at + a.index.ndim - index[d].shape.ndim;
    for (int i = 0; indices[d] && i < index[d].shape.ndim; i++)
      if (index[d].shape.dims[i] == a.values.dims[first + i])
        index[d].factors[i] = values->factors[first + i];
  }
}

/* One rank's arrays, as the kernels take them: with one index. */
typedef struct local_selection {
  array table, index, values;
  indexing_args args;
  storage *located;
} local_selection;

static int64_t common_divisor(int64_t a, int64_t b) {
  return b ? common_divisor(b, a % b) : a;
}

/* Makes several indices one, which counts steps of *step through the table's memory. */
static bool merge_indices(const op_run *run, const array *table, const box *held,
                          const gt_shape *shape, local_selection *s, int64_t *step,
                          index_range *range) {
  const gt_shape *whole = &((const request *)run->attributes)->table;
  const array *const *indices = run->in + FIRST_INDEX;
  int64_t unit = 0;
  int64_t reach = 0;
  for (int d = 0; d < whole->ndim; d++) {
    if (indices[d] && table->shape.dims[d] > 1) {
      unit = common_divisor(unit, table->stride[d]);
      reach += (table->shape.dims[d] - 1) * table->stride[d];
    }
  }
  *step = max64(unit, 1);
  const int64_t nowhere = reach / *step + 1;
  *range = (index_range){.held = nowhere, .limit = nowhere + 1};
  s->index = array_dense(NULL, nowhere < INT32_MAX ? GT_I32 : GT_I64, run->device, shape);
  s->located = storage_create(run->device, array_bytes(&s->index));
  if (!s->located)
    return false;
  s->index.data = s->located->data;
  array terms[2];
  locate_args args = {&s->index, {&terms[0], &terms[1]}, .nowhere = nowhere};
  for (int d = 0, term = 0; d < whole->ndim; d++) {
    if (!indices[d])
      continue;
    terms[term] = array_expand(indices[d], shape);
    args.range[term] = (index_range){held->offset[d], table->shape.dims[d], whole->dims[d], true};
    args.step[term] = table->stride[d] / *step;
    if (term == 1) {
      kernel_locate(run->device, &args);
      terms[0] = s->index;
      args.range[0] = *range;
      args.step[0] = 1;
    }
    term = 1;
  }
  return true;
}

/* The caller releases `located`. */
static bool open_selection(const op_run *run, const array *table, const box *held,
                           const array *values, local_selection *s) {
  const request *r = run->attributes;
  const gt_shape *indices[GT_MAX_DIMS] = {0};
  int count = 0;
  for (int d = 0; d < r->table.ndim; d++) {
    indices[d] = run->in[FIRST_INDEX + d] ? &run->in[FIRST_INDEX + d]->shape : NULL;
    count += indices[d] != NULL;
  }
  arrangement a;
  arrange(&table->shape, indices, r->by_element, &a);
  const int64_t first = a.first_indexed;
  *s = (local_selection){*table, *run->in[FIRST_INDEX + first], *values};
  index_range range = {held->offset[first], table->shape.dims[first], r->table.dims[first],
                       !r->by_element};
  int64_t step = table->stride[first];
  if (count > 1 && !merge_indices(run, table, held, &a.index, s, &step, &range))
    return false;
  const array index = s->index;
  memset(s->index.stride, 0, sizeof s->index.stride);
  memcpy(s->index.stride + a.at, index.stride, (size_t)index.shape.ndim * sizeof(int64_t));
  memset(s->table.stride, 0, sizeof s->table.stride);
  for (int d = 0; d < r->table.ndim; d++)
    if (!indices[d])
      s->table.stride[a.place[d]] = table->stride[d];
  /* An index with no dimensions gets one, at the end. */
  const int64_t dim = r->by_element ? first : a.index.ndim ? a.at : s->values.shape.ndim++;
  if (!a.index.ndim)
    s->values.shape.dims[dim] = 1;
  s->table.shape = s->index.shape = s->values.shape;
  s->table.shape.dims[dim] = range.held;
  s->table.stride[dim] = step;
  s->args =
      (indexing_args){&s->table, &s->index, &s->values, dim, range.first, range.limit, range.wraps};
  return true;
}

#define SELECTION_OP(op_name)                                                                      \
  .name = (op_name), .operands = "x,values,an index", .inputs = SELECTION_INPUTS,                  \
  .optional = INPUT(SELECTION_INPUTS) - 1, .attribute_bytes = sizeof(request),                     \
  .planned_bytes = sizeof(request), .strided = true, .internal = true
#define INDICES (INPUT(SELECTION_INPUTS) - INPUT(FIRST_INDEX))

static gt_tensor apply(op_call call, const selection *where, request r) {
  r.by_element = where->by_element;
  call.attributes = &r;
  memcpy(call.in + FIRST_INDEX, where->index, sizeof where->index);
  return op_apply(&call);
}

static selection saved_selection(const op_backward *pass) {
  selection where = {.by_element = ((const request *)pass->attributes)->by_element};
  memcpy(where.index, pass->in + FIRST_INDEX, sizeof where.index);
  return where;
}

static bool write_infer(const op_call *call, layout_rule *rule) {
  const request *r = call->attributes;
  rule_operand *table = &rule->in[TABLE];
  rule_operand *values = &rule->in[VALUES];
  /* A split sum gives P, which is worth it only if the values are as many as the table. */
  const bool splits_index =
      call->op->variant == GT_COMBINE_SUM && !r->overwrite &&
      (!table->dtype || shape_count(&values->shape) >= shape_count(&r->table));
  label_operands(rule, r, table, values, splits_index);
  table->pinned |= r->overwrite != 0;
  operand_follow(&rule->out[0], table);
  if (call->op->variant != GT_COMBINE_REPLACE)
    rule->out[0].dtype = dtype_compute(table->dtype ? table->dtype : values->dtype);
  return true;
}

static void write_run(const op_run *run) {
  static const combiner combiners[] = {[GT_COMBINE_PRODUCT] = COMBINE_PRODUCT,
                                       [GT_COMBINE_MAX] = COMBINE_MAX,
                                       [GT_COMBINE_MIN] = COMBINE_MIN};
  const array *out = run->out[0];
  const array *base = run->accumulate ? NULL : run->in[TABLE];
  local_selection s;
  if (!open_selection(run, out, run->out_box, run->in[VALUES], &s))
    return;
  if (run->op->variant == GT_COMBINE_REPLACE) {
    kernel_scatter(run->device, &(scatter_args){s.args, base ? out : NULL, base});
  } else {
    if (base)
      array_copy(out, base);
    else if (!run->accumulate)
      array_fill(out, 0);
    s.args.combine = combiners[run->op->variant];
    kernel_scatter_add(run->device, &s.args);
  }
  storage_release(s.located);
}

gt_tensor constant_like(gt_tensor constant, gt_dtype dtype, gt_shape shape, gt_tensor beside) {
  double real = 0;
  memcpy(&real, &constant.payload, sizeof real);
  const gt_layout layout = everywhere(beside);
  return gt_expand(constant.id == HANDLE_REAL
                       ? gt_full(GT_SCALAR, real, dtype, layout)
                       : as_dtype(gt_add(gt_zeros(GT_SCALAR, GT_I64, layout), constant), dtype),
                   shape);
}

/* As in PyTorch, a value that a later one replaced gets that one's gradient. */
static void linear_backward(op_backward *pass) {
  const selection where = saved_selection(pass);
  const gt_tensor dout = pass->dout[0];
  if (pass->needs[VALUES])
    pass->din[VALUES] = selection_read(dout, &where);
  pass->din[TABLE] = dout;
  if (pass->needs[TABLE] && pass->op->variant == GT_COMBINE_REPLACE)
    pass->din[TABLE] = selection_write(
        dout, &where,
        constant_like(gt_scalar(0), gt_dtype_of(dout), pass->input[VALUES].shape, dout),
        GT_COMBINE_REPLACE, false);
}

/* Ties share the gradient. */
static void extreme_backward(op_backward *pass) {
  const selection where = saved_selection(pass);
  const gt_tensor zero = gt_integer(0);
  gt_tensor table_wins = gt_eq(pass->in[TABLE], pass->out[0]);
  gt_tensor value_wins = gt_eq(pass->in[VALUES], selection_read(pass->out[0], &where));
  gt_tensor winners = selection_write(gt_cast(table_wins, GT_I64), &where,
                                      gt_cast(value_wins, GT_I64), GT_COMBINE_SUM, false);
  gt_tensor share = gt_div(pass->dout[0], winners);
  if (pass->needs[TABLE])
    pass->din[TABLE] = gt_where(table_wins, share, zero);
  if (pass->needs[VALUES])
    pass->din[VALUES] = gt_where(value_wins, selection_read(share, &where), zero);
}

/* A value's slope is the product of the others, which a division gives once zeros are set apart. */
static void product_backward(op_backward *pass) {
  const selection where = saved_selection(pass);
  const gt_tensor table = pass->in[TABLE];
  const gt_tensor values = pass->in[VALUES];
  const gt_shape shape = gt_shape_of(table);
  const gt_dtype dtype = gt_dtype_of(table);
  const gt_layout layout = layout_replace(gt_layout_of(table), GT_P, GT_B);
  if (pass->needs[TABLE])
    pass->din[TABLE] = gt_mul(pass->dout[0], selection_write(gt_ones(shape, dtype, layout), &where,
                                                             values, GT_COMBINE_PRODUCT, false));
  if (!pass->needs[VALUES])
    return;
  gt_tensor is_zero = gt_eq(values, gt_integer(0));
  gt_tensor own_zeros = gt_cast(is_zero, GT_I64);
  gt_tensor nonzero = gt_where(is_zero, gt_integer(1), values);
  gt_tensor zeros =
      selection_write(gt_zeros(shape, GT_I64, layout), &where, own_zeros, GT_COMBINE_SUM, false);
  gt_tensor scaled =
      gt_mul(pass->dout[0], selection_write(table, &where, nonzero, GT_COMBINE_PRODUCT, false));
  pass->din[VALUES] = gt_where(gt_eq(selection_read(zeros, &where), own_zeros),
                               gt_div(selection_read(scaled, &where), nonzero), gt_integer(0));
}

#define WRITE_OP(op_name, how, linear_in, gradient, saved)                                         \
  [how] = {SELECTION_OP(op_name),                                                                  \
           .variant = (how),                                                                       \
           .linear = (linear_in),                                                                  \
           .infer = write_infer,                                                                   \
           .run = write_run,                                                                       \
           .accumulates = true,                                                                    \
           .backward = (gradient),                                                                 \
           .saves = INDICES | (saved),                                                             \
           .narrow_gradient = (how) == GT_COMBINE_SUM}
#define OPERANDS (INPUT(TABLE) | INPUT(VALUES))

static const op WRITES[] = {
    WRITE_OP("index_replace", GT_COMBINE_REPLACE, "01", linear_backward, 0),
    WRITE_OP("index_sum", GT_COMBINE_SUM, "01", linear_backward, 0),
    WRITE_OP("index_product", GT_COMBINE_PRODUCT, NULL, product_backward, OPERANDS),
    WRITE_OP("index_max", GT_COMBINE_MAX, NULL, extreme_backward, OPERANDS | OUTPUT(0)),
    WRITE_OP("index_min", GT_COMBINE_MIN, NULL, extreme_backward, OPERANDS | OUTPUT(0))};

gt_tensor selection_write(gt_tensor table, const selection *where, gt_tensor values, gt_combine how,
                          bool overwrite) {
  return apply((op_call){.op = &WRITES[how],
                         .in = {table, values},
                         .accumulate = overwrite ? table : GT_NONE},
               where, (request){.overwrite = overwrite, .table = gt_shape_of(table)});
}

static bool read_infer(const op_call *call, layout_rule *rule) {
  label_operands(rule, call->attributes, &rule->in[TABLE], &rule->out[0], true);
  return true;
}

static void read_run(const op_run *run) {
  local_selection s;
  if (!open_selection(run, run->in[TABLE], run->in_box, run->out[0], &s))
    return;
  kernel_gather(run->device, &s.args);
  storage_release(s.located);
}

static void read_backward(op_backward *pass) {
  const selection where = saved_selection(pass);
  bool picks_rows = true;
  for (int d = 1; d < GT_MAX_DIMS; d++)
    picks_rows &= handle_is_none(where.index[d]);
  if (picks_rows && row_sums_serve(pass->dout[0], where.index[0], &pass->input[TABLE])) {
    pass->din[TABLE] = row_sums(pass->dout[0], where.index[0], &pass->input[TABLE].shape);
    return;
  }
  pass->din[TABLE] = apply((op_call){.op = &WRITES[GT_COMBINE_SUM],
                                     .in = {GT_NONE, pass->dout[0]},
                                     .preferred = pass->input[TABLE].layout,
                                     .accumulate = pass->existing[TABLE]},
                           &where, (request){.table = pass->input[TABLE].shape});
}

static const op READ = {SELECTION_OP("index"),     .linear = "0",
                        .infer = read_infer,       .run = read_run,
                        .backward = read_backward, .saves = INDICES};

gt_tensor selection_read(gt_tensor table, const selection *where) {
  for (int d = 0; where->by_element && d < GT_MAX_DIMS; d++)
    if (!handle_is_none(where->index[d]))
      return gt_gather(table, d, where->index[d]);
  return apply((op_call){.op = &READ, .in = {table}}, where,
               (request){.table = gt_shape_of(table)});
}
