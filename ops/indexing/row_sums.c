#include "ops/indexing/row_sums.h"

#include "kernels/row_sums.h"

/* With less than these, sorting the rows costs more than it saves. */
enum { SHORTEST_ROW = 128, FEWEST_ELEMENTS = 1 << 20 };

static bool row_sums_infer(const op_call *call, layout_rule *rule) {
  rule->out[0].shape = *(const gt_shape *)call->attributes;
  return true;
}

static void row_sums_run(const op_run *run) {
  const array out = array_matrix(run->out[0], 1);
  const array values = array_matrix(run->in[0], run->in[1]->shape.ndim);
  const array index = array_flat(run->in[1]);
  kernel_row_sums(run->device, &(row_sums_args){&out, &values, &index});
}

static const op ROW_SUMS = {.name = "row_sums",
                            .operands = "values,index",
                            .inputs = 2,
                            .attribute_bytes = sizeof(gt_shape),
                            .planned_bytes = sizeof(gt_shape),
                            .internal = true,
                            .infer = row_sums_infer,
                            .run = row_sums_run};

static bool is_whole(const gt_layout *layout) {
  for (int axis = 0; axis < placement_axes(layout->placement); axis++)
    if (layout->sbp[axis] != GT_B && axis_size(layout->placement, axis) > 1)
      return false;
  return true;
}

bool row_sums_serve(gt_tensor values, gt_tensor index, const tensor_record *table) {
  const global *rows = &handle_peek(values)->value;
  const int64_t length = shape_span(&table->shape, 1, table->shape.ndim);
  return dtype_is_half(table->dtype) && rows->local.dtype == table->dtype &&
         length >= SHORTEST_ROW && length % ROW_SUMS_UNIT == 0 &&
         shape_count(&rows->shape) >= FEWEST_ELEMENTS &&
         max64(shape_count(&handle_peek(index)->value.shape), table->shape.dims[0]) < INT32_MAX &&
         is_whole(&rows->layout) && is_whole(&table->layout);
}

gt_tensor row_sums(gt_tensor values, gt_tensor index, const gt_shape *table) {
  gt_shape shape = {.ndim = table->ndim};
  memcpy(shape.dims, table->dims, (size_t)shape.ndim * sizeof *shape.dims);
  return op_apply(&(op_call){.op = &ROW_SUMS, .in = {values, index}, .attributes = &shape});
}
