#include "kernels/cuda/hopper/tensor_map.h"

#include "runtime/cuda.h"

enum { WIDEST_BOX = 64 };

bool tensor_map_encode(CUtensorMap *map, const tensor_boxes *boxes) {
  static __typeof__(&cuTensorMapEncodeTiled) encode;
  if (!encode)
    cuda_find_in_driver("cuTensorMapEncodeTiled", &encode);
  const cuuint32_t box[MOST_MAP_DIMS] = {(cuuint32_t)boxes->box_columns,
                                         (cuuint32_t)boxes->box_rows, 1, 1, 1};
  const cuuint32_t steps[MOST_MAP_DIMS] = {1, 1, 1, 1, 1};
  const CUtensorMapSwizzle swizzle =
      boxes->box_columns == WIDEST_BOX ? CU_TENSOR_MAP_SWIZZLE_128B : CU_TENSOR_MAP_SWIZZLE_64B;
  return encode && encode(map, CU_TENSOR_MAP_DATA_TYPE_UINT16, (cuuint32_t)boxes->dims, boxes->data,
                          boxes->sizes, boxes->strides, box, steps, CU_TENSOR_MAP_INTERLEAVE_NONE,
                          swizzle, CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
                          CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE) == CUDA_SUCCESS;
}
