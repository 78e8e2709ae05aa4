/* Whether and how cuBLASLt can read a factor where it lies. */
#include "kernels/cuda/matmul/product.h"

factor_layout factor_layout_of(const array *factor) {
  const int64_t rows = factor->shape.dims[ROWS];
  const int64_t columns = factor->shape.dims[COLUMNS];
  const int64_t row_stride = rows == 1 ? columns : factor->stride[ROWS];
  const int64_t column_stride = columns == 1 ? 1 : factor->stride[COLUMNS];
  factor_layout layout = {0};
  if (column_stride == 1 && row_stride >= columns) {
    layout.leading = row_stride;
  } else if ((rows == 1 || row_stride == 1) && column_stride >= rows) {
    layout.leading = column_stride;
    layout.transposed = true;
  }
  if (layout.leading > LARGEST_SIDE)
    layout.leading = 0;
  if (factor->shape.dims[BATCH] > 1)
    layout.batch_stride = factor->stride[BATCH];
  layout.alignment = alignment_of((uintptr_t)factor->data |
                                  (uintptr_t)layout.batch_stride * gt_dtype_size(factor->dtype));
  return layout;
}
