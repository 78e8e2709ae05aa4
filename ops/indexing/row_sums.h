/* The gradient of `table[index]` for many long rows of f16 or bf16, such as those that go to
 * experts. A sum into f32 zeros that is then rounded would move five times the bytes. */
#ifndef OPS_INDEXING_ROW_SUMS_H
#define OPS_INDEXING_ROW_SUMS_H

#include "ops/common.h"

/* From whole shapes and layouts alone. */
bool row_sums_serve(gt_tensor values, gt_tensor index, const tensor_record *table);
gt_tensor row_sums(gt_tensor values, gt_tensor index, const gt_shape *table);

#endif
