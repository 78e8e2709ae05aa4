/* Describes an array of 16-bit elements to Hopper's copy engine. */
#ifndef KERNELS_CUDA_HOPPER_TENSOR_MAP_H
#define KERNELS_CUDA_HOPPER_TENSOR_MAP_H

#include "gestalt/types.h"

#include <cuda.h>

GT_BEGIN_DECLS

enum { MOST_MAP_DIMS = 5 };

/* Dimensions run from the innermost, which is dense, outwards. A copy moves a box of the first two,
 * and reads zeros outside their sizes. A box's rows have 32 or 64 elements, and are swizzled. */
typedef struct tensor_boxes {
  void *data;
  int dims;
  cuuint64_t sizes[MOST_MAP_DIMS];
  cuuint64_t strides[MOST_MAP_DIMS - 1]; /* in bytes, from the second dimension on */
  int box_columns, box_rows;
} tensor_boxes;

/* Gives false, having raised no error, if the driver refuses. */
bool tensor_map_encode(CUtensorMap *map, const tensor_boxes *boxes);

GT_END_DECLS

#endif
