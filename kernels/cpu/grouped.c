/* Grouped products, as one matrix product for each group. */
#include "kernels/grouped.h"

#include "runtime/allocator.h"

/* If the ends are bad, the result has no rows in any group. */
static row_groups checked(const row_groups *given) {
  row_groups groups = *given;
  for (int64_t g = 0; g < groups.all_groups && groups.rows == given->rows; g++)
    if (!groups_check(&groups, g, fault_record(GT_CPU)))
      groups.rows = 0;
  return groups;
}

static array rows_between(const array *a, int64_t begin, int64_t end) {
  return array_slice(a, 0, begin, end - begin, 1);
}

static array matrix_at(const array *batch, int64_t index) {
  const array one = array_slice(batch, 0, index, 1, 1);
  return (array){one.data,
                 one.dtype,
                 GT_CPU,
                 GT_SHAPE(one.shape.dims[1], one.shape.dims[2]),
                 {one.stride[1], one.stride[2]}};
}

/* Rows that are picked are copied, to memory that the caller releases. */
static bool rows_of_group(const picked_rows *from, const row_groups *groups, int64_t g, array *rows,
                          storage **copy) {
  const int64_t begin = groups_start(groups, g);
  const int64_t end = groups_start(groups, g + 1);
  const array *table = from->values;
  if (!from->picks) {
    *rows = rows_between(table, begin, end);
    return true;
  }
  *rows = array_dense(NULL, table->dtype, GT_CPU, &GT_SHAPE(end - begin, table->shape.dims[1]));
  *copy = storage_create(GT_CPU, array_bytes(rows));
  if (!*copy)
    return false;
  rows->data = (*copy)->data;
  const array index = {(void *)(from->picks + begin), GT_I32, GT_CPU, rows->shape, {1, 0}};
  cpu_gather(&(gather_args){table, &index, rows, .limit = table->shape.dims[0]});
  return true;
}

void cpu_grouped_product(const grouped_product_args *args) {
  const row_groups groups = checked(&args->groups);
  if (args->zeros_rest) {
    const array rest[] = {
        rows_between(args->out, 0, groups_start(&groups, 0)),
        rows_between(args->out, groups_start(&groups, groups.groups), args->groups.rows)};
    for (int i = 0; i < 2; i++)
      cpu_map(&(map_args){MAP_COPY, GT_F32, &rest[i]});
  }
  bool done = true;
  for (int64_t g = 0; done && g < groups.groups; g++) {
    const array out =
        rows_between(args->out, groups_start(&groups, g), groups_start(&groups, g + 1));
    const array weights = matrix_at(args->weights, g);
    array rows;
    storage *copy = NULL;
    done = rows_of_group(&args->in, &groups, g, &rows, &copy);
    if (done)
      cpu_matmul(&(matmul_args){.out = &out, .a = &rows, .b = &weights});
    storage_release(copy);
  }
}

void cpu_grouped_gradient(const grouped_gradient_args *args) {
  array transposed;
  const grouped_gradient_args dense = gradient_made_dense(args, &transposed);
  const row_groups groups = checked(&args->groups);
  bool done = true;
  for (int64_t g = 0; done && g < groups.groups; g++) {
    const array out = matrix_at(dense.out, g);
    array left;
    array right;
    storage *copy = NULL;
    done = rows_of_group(&dense.left, &groups, g, &left, &copy) &&
           rows_of_group(&dense.right, &groups, g, &right, &copy);
    if (done && (left.shape.dims[0] > 0 || !args->accumulate))
      cpu_weight_gradient(&(weight_gradient_args){&out, NULL, &left, &right, args->accumulate});
    storage_release(copy);
  }
}
