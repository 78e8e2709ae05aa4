/* Reading a table by one index. There are three ways to index, and the gradient of each adds into a
 * table. */
#include "ops/shaping/indexing.h"

#include "engine/routed.h"

typedef enum index_kind {
  BY_ELEMENT, /* the index has the values' shape */
  BY_SLICE,   /* it is a vector along the dimension */
  BY_ROW,     /* it has any shape, and the table is a matrix */
} index_kind;

typedef struct indexing {
  int64_t kind, dim;
  gt_shape table; /* for an add */
} indexing;

#define INDEXING_OP(op_name, names)                                                                \
  .name = (op_name), .operands = (names), .inputs = 2, .attribute_bytes = sizeof(indexing),        \
  .planned_bytes = sizeof(indexing), .compared_bytes = offsetof(indexing, table), .linear = "0",   \
  .saves = INPUT(1)

/* Labels all three from the table's and the index's shapes, and gives the values theirs. */
static void label_indexing(const indexing *how, rule_operand *table, rule_operand *index,
                           rule_operand *values) {
  operand_number_factors(table);
  if (how->kind == BY_ROW) {
    for (int d = 0; d < index->shape.ndim; d++)
      index->factors[d] = (factor)('a' + d);
    operand_follow(values, index);
    values->factors[values->shape.ndim] = table->factors[1];
    values->shape.dims[values->shape.ndim++] = table->shape.dims[1];
    return;
  }
  operand_follow(values, table);
  values->factors[how->dim] = 'a';
  values->shape.dims[how->dim] = index->shape.dims[how->kind == BY_SLICE ? 0 : how->dim];
  if (how->kind == BY_SLICE)
    index->factors[0] = 'a';
  else
    operand_follow(index, values);
}

/* Gives the kernel an index of the values' shape. */
static void run_indexing(const op_run *run, bool adds) {
  const indexing *how = run->attributes;
  array table = adds ? *run->out[0] : *run->in[0];
  array values = adds ? *run->in[0] : *run->out[0];
  array index = *run->in[1];
  if (how->kind == BY_ROW) {
    values = array_rows(&values);
    index = array_flat(&index);
  }
  if (how->kind != BY_ELEMENT) {
    int64_t stride = index.stride[0];
    index = (array){index.data, index.dtype, index.device, values.shape, {0}};
    index.stride[how->dim] = stride;
  }
  indexing_args args = {.table = &table, .index = &index, .values = &values, .dim = how->dim};
  args.first = (adds ? run->out_box : run->in_box)[0].offset[how->dim];
  args.limit = (adds ? run->out_shape : run->in_shape)[0].dims[how->dim];
  (adds ? kernel_scatter_add : kernel_gather)(run->device, &args);
}

static bool add_infer(const op_call *call, layout_rule *rule) {
  const indexing *how = call->attributes;
  rule->out[0].shape = how->table;
  rule->out[0].dtype = dtype_compute(rule->in[0].dtype);
  label_indexing(how, &rule->out[0], &rule->in[1], &rule->in[0]);
  return true;
}

static void add_run(const op_run *run) {
  if (!run->accumulate)
    array_fill(run->out[0], 0);
  run_indexing(run, true);
}

static const op ADD = {INDEXING_OP("index_add", "values,index"), .internal = true,
                       .infer = add_infer, .run = add_run, .accumulates = true};

static gt_tensor table_gradient(const op_backward *pass, indexing how, gt_tensor index) {
  how.table = pass->input[0].shape;
  return op_apply(&(op_call){.op = &ADD,
                             .in = {pass->dout[0], index},
                             .attributes = &how,
                             .preferred = pass->input[0].layout,
                             .accumulate = pass->existing[0]});
}

gt_tensor gather_gradient(const op_backward *pass, int64_t dim, gt_tensor index) {
  return table_gradient(pass, (indexing){.kind = BY_ELEMENT, .dim = dim}, index);
}

static bool read_infer(const op_call *call, layout_rule *rule) {
  const indexing *how = call->attributes;
  if (how->kind == BY_ROW && (rule->in[0].shape.ndim != 2 || rule->in[1].shape.ndim == GT_MAX_DIMS))
    return op_refuse(call, NULL, "the table needs 2 dimensions, and the ids fewer than %d",
                     GT_MAX_DIMS);
  if (how->kind == BY_SLICE && rule->in[1].shape.ndim != 1)
    return op_refuse(call, "Use gt_gather or gt_embedding", "the index needs 1 dimension");
  label_indexing(how, &rule->in[0], &rule->in[1], &rule->out[0]);
  return require_indices(call, rule, 1);
}

static void read_run(const op_run *run) {
  run_indexing(run, false);
}

static void read_backward(op_backward *pass) {
  pass->din[0] = table_gradient(pass, *(const indexing *)pass->attributes, pass->in[1]);
}

/* The ids have gone to the ranks that hold their rows. */
static void lookup_forward(routed_call *call) {
  const gt_shape ids = gt_shape_of(call->in[1]);
  const gt_tensor rows = gt_embedding(call->in[0], gt_squeeze(call->keys, GT_DIMS(1)));
  call->out = route_rows_back(call, rows, shape_count(&ids), "rows");
}

static void lookup_backward(routed_call *call) {
  const indexing how = {.kind = BY_ROW, .table = call->in_shape[0]};
  const gt_shape matrix = GT_SHAPE(shape_count(&call->in_shape[1]), how.table.dims[1]);
  const gt_tensor rows = route_rows(call, gt_reshape(call->dout, matrix), "gradients");
  call->din[0] = op_apply(&(op_call){.op = &ADD,
                                     .in = {rows, gt_squeeze(call->keys, GT_DIMS(1))},
                                     .attributes = &how,
                                     .accumulate = call->existing[0]});
}

static gt_dtype lookup_gradient_dtype(const op_backward *pass, int input) {
  (void)input;
  return dtype_compute(gt_dtype_of(pass->dout[0]));
}

static const routed_form LOOKUP = {.keys = 1,
                                   .owner = 0,
                                   .forward = lookup_forward,
                                   .backward = lookup_backward,
                                   .gradient_dtype = lookup_gradient_dtype};

#define READ_OP(op_name, names, more_rule)                                                         \
  INDEXING_OP(op_name, names),                                                                     \
      .rule_text = "any dimension may be split; a split of the indexed one gives P" more_rule,     \
      .infer = read_infer, .run = read_run, .backward = read_backward, .narrow_gradient = true

static const op EMBEDDING = {READ_OP("embedding", "table,ids", ", or routes split ids"),
                             .routed = &LOOKUP};
static const op INDEX_SELECT = {READ_OP("index_select", "x,index", "")};
static const op GATHER = {READ_OP("gather", "x,index", "")};

static gt_tensor read_table(const op *definition, index_kind kind, gt_tensor table, int64_t dim,
                            gt_tensor index) {
  indexing how = {.kind = kind, .dim = dim};
  return op_apply(&(op_call){.op = definition, .in = {table, index}, .attributes = &how});
}

gt_tensor gt_embedding(gt_tensor table, gt_tensor ids) {
  return read_table(&EMBEDDING, BY_ROW, table, 0, ids);
}

gt_tensor gt_index_select(gt_tensor x, int64_t dim, gt_tensor index) {
  if (!handle_resolve("index_select", x) || !dim_resolve("index_select", gt_shape_of(x).ndim, &dim))
    return FAILED;
  return read_table(&INDEX_SELECT, BY_SLICE, x, dim, index);
}

bool covers_index(gt_tensor t, const gt_shape *index, int64_t except) {
  gt_shape shape = gt_shape_of(t);
  for (int d = 0; d < shape.ndim; d++)
    if (d != except && shape.dims[d] < index->dims[d])
      return false;
  return shape.ndim == index->ndim;
}

gt_tensor trim_to_index(gt_tensor t, const gt_shape *index, int64_t except) {
  for (int d = 0; d < index->ndim; d++)
    if (d != except && gt_size(t, d) != index->dims[d])
      t = gt_slice(t, d, 0, index->dims[d], 1);
  return t;
}

gt_tensor gt_gather(gt_tensor x, int64_t dim, gt_tensor index) {
  if (!handle_resolve("gather", x) || !handle_resolve("gather", index) ||
      !dim_resolve("gather", gt_shape_of(x).ndim, &dim))
    return FAILED;
  gt_shape shape = gt_shape_of(index);
  if (!covers_index(x, &shape, dim)) {
    op_refuse(&(op_call){.op = &GATHER, .in = {x, index}}, NULL,
              "the index needs as many dimensions as x, and off dimension %d none larger",
              (int)dim);
    return FAILED;
  }
  gt_scope scope = gt_scope_begin();
  return gt_scope_return(
      scope, read_table(&GATHER, BY_ELEMENT, trim_to_index(x, &shape, dim), dim, index));
}
