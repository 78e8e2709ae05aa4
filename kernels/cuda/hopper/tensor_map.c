#include "kernels/cuda/hopper/tensor_map.h"

#include <cuda_runtime_api.h>

enum { FIRST_DRIVER_VERSION = 12000, WIDEST_BOX = 64 };

typedef __typeof__(&cuTensorMapEncodeTiled) encoder;

/* Looked up at run time, so that the library loads where there is no driver. */
static encoder find_encoder(void) {
  const char *name = "cuTensorMapEncodeTiled";
  encoder found = NULL;
#if CUDART_VERSION >= 12050
  cudaError_t status = cudaGetDriverEntryPointByVersion(name, (void **)&found, FIRST_DRIVER_VERSION,
                                                        cudaEnableDefault, NULL);
#else
  cudaError_t status = cudaGetDriverEntryPoint(name, (void **)&found, cudaEnableDefault, NULL);
#endif
  if (status != cudaSuccess)
    cudaGetLastError();
  return found;
}

bool tensor_map_encode(CUtensorMap *map, const tensor_boxes *boxes) {
  static encoder encode;
  if (!encode)
    encode = find_encoder();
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
