/* Sorting, and searching what is sorted. */
#include "ops/sorting/sort.h"

#include "ops/shaping/indexing.h"

/* The attribute is a flag: `descending` or `right`. */
#define FLAGGED_OP(op_name, count, names)                                                          \
  .name = (op_name), .operands = (names), .inputs = (count), .attribute_bytes = sizeof(bool),      \
  .compared_bytes = sizeof(bool)

static bool rows_infer(const op_call *call, layout_rule *rule) {
  rule_operand *in = &rule->in[0];
  if (in->layout.placement->device == GT_CUDA && in->shape.dims[in->shape.ndim - 1] > INT32_MAX)
    return op_refuse(call, NULL, "a GPU sorts lines of fewer than 2^31 elements");
  operand_number_factors(in);
  in->factors[in->shape.ndim - 1] = 0;
  operand_follow(&rule->out[0], in);
  operand_follow(&rule->out[1], in);
  rule->out[1].dtype = GT_I64;
  rule->output_count = 2;
  return true;
}

static void rows_run(const op_run *run) {
  array in = array_rows(run->in[0]);
  array values = array_rows(run->out[0]);
  array indices = array_rows(run->out[1]);
  kernel_sort(run->device, &(sort_args){&values, &indices, &in, *(const bool *)run->attributes});
}

static void rows_backward(op_backward *pass) {
  pass->din[0] = gather_gradient(pass, pass->input[0].shape.ndim - 1, pass->out[1]);
}

static const op SORT_ROWS = {FLAGGED_OP("sort", 1, "x"), .internal = true,
                             .infer = rows_infer,        .run = rows_run,
                             .backward = rows_backward,  .saves = OUTPUT(1)};

gt_tensor sort_rows(const char *caller, gt_tensor x, bool descending, gt_tensor *indices) {
  if (sorts_across_shards(x))
    return sort_across_shards(caller, without_partial(caller, x), descending, indices);
  x = gt_is_null(x) ? x : with_whole_lines(caller, x, gt_shape_of(x).ndim - 1);
  return apply_with_indices(&(op_call){.op = &SORT_ROWS, .in = {x}, .attributes = &descending},
                            indices);
}

gt_tensor flattened(gt_tensor x) {
  gt_shape shape = gt_shape_of(x);
  return gt_reshape(x, GT_SHAPE(shape_count(&shape)));
}

typedef struct sorting {
  int64_t dim;
  bool descending;
} sorting;

static bool sort_compose(const op_call *call, const gt_dtype *dtypes, gt_tensor *outputs) {
  (void)dtypes;
  sorting how = *(const sorting *)call->attributes;
  gt_tensor x = call->in[0];
  int64_t last = gt_shape_of(x).ndim - 1;
  if (!dim_of(call->op->name, x, &how.dim))
    return false;
  if (how.dim != last)
    x = last < 0 ? flattened(x) : gt_transpose(x, how.dim, last);
  outputs[0] = sort_rows(call->op->name, x, how.descending, &outputs[1]);
  for (int o = 0; o < 2 && how.dim != last; o++)
    outputs[o] = last < 0 ? gt_reshape(outputs[o], GT_SCALAR)
                          : gt_contiguous(gt_transpose(outputs[o], how.dim, last));
  return true;
}

gt_tensor gt_sort(gt_tensor x, int64_t dim, bool descending, gt_tensor *indices) {
  static const op SORT = {
      .name = "sort", .operands = "x", .inputs = 1, .rule_text = SORTS, .compose = sort_compose};
  return apply_with_indices(
      &(op_call){.op = &SORT, .in = {x}, .attributes = &(sorting){dim, descending}}, indices);
}

/* A position is a count, and so the sum of the counts in the shards of a sorted line. */
static bool search_infer(const op_call *call, layout_rule *rule) {
  rule_operand *sorted = &rule->in[0];
  rule_operand *values = &rule->in[1];
  int64_t last = sorted->shape.ndim - 1;
  bool fits = last == 0 || (last > 0 && values->shape.ndim == sorted->shape.ndim);
  operand_number_factors(values);
  for (int d = 0; fits && d < last; d++) {
    fits = sorted->shape.dims[d] == values->shape.dims[d];
    sorted->factors[d] = values->factors[d];
  }
  if (!fits)
    return op_refuse(call, NULL,
                     "sorted must be a vector, or differ from values only in its last size");
  sorted->factors[last] = 'n';
  sorted->dtype = values->dtype = dtype_promote(sorted->dtype, values->dtype);
  operand_follow(&rule->out[0], values);
  rule->out[0].dtype = GT_I64;
  return true;
}

static void search_run(const op_run *run) {
  int64_t leading = run->in[0]->shape.ndim - 1;
  array sorted = array_matrix(run->in[0], leading);
  array values = array_matrix(run->in[1], leading);
  array out = array_matrix(run->out[0], leading);
  kernel_search(run->device,
                &(search_args){&out, &sorted, &values, *(const bool *)run->attributes});
}

gt_tensor gt_searchsorted(gt_tensor sorted, gt_tensor values, bool right) {
  static const op SEARCH = {FLAGGED_OP("searchsorted", 2, "sorted,values"),
                            .rule_text =
                                "any dimension may be split; a split of the sorted one gives P",
                            .infer = search_infer, .run = search_run};
  return op_apply(&(op_call){.op = &SEARCH, .in = {sorted, values}, .attributes = &right});
}

static bool isin_compose(const op_call *call, const gt_dtype *dtypes, gt_tensor *outputs) {
  (void)dtypes;
  gt_tensor x = without_partial(call->op->name, call->in[0]);
  gt_tensor set = sort_rows(call->op->name, flattened(gt_detach(call->in[1])), false, NULL);
  outputs[0] = gt_ne(gt_searchsorted(set, x, false), gt_searchsorted(set, x, true));
  return true;
}

gt_tensor gt_isin(gt_tensor x, gt_tensor set) {
  static const op ISIN = {.name = "isin",
                          .operands = "x,set",
                          .inputs = 2,
                          .rule_text = "keeps every split of x; the set is gathered",
                          .compose = isin_compose};
  return op_apply(&(op_call){.op = &ISIN, .in = {x, set}});
}
