/* The cached cuDNN plan for one of a convolution's three passes. */
#ifndef KERNELS_CUDA_CUDNN_CONVOLUTION_PLAN_H
#define KERNELS_CUDA_CUDNN_CONVOLUTION_PLAN_H

#include "kernels/convolution.h"
#include "kernels/cuda/cudnn/graph.h"

/* In a backward pass, some of these stand for their gradients. */
typedef enum convolution_operand {
  CONVOLUTION_X,
  CONVOLUTION_WEIGHT,
  CONVOLUTION_Y
} convolution_operand;
enum { CONVOLUTION_OPERANDS = 3 };

typedef struct convolution_pass {
  const convolution_geometry *geometry;
  const array *operands[CONVOLUTION_OPERANDS]; /* channels-last, and of one dtype */
  convolution_operand result;
  bool accumulate;
} convolution_pass;

/* NULL if cuDNN has no engine for it. Timing the engines may overwrite what the pass overwrites. */
cudnn_plan *convolution_plan_for(const convolution_pass *pass);
/* The plan's operands. */
void convolution_addresses(const convolution_pass *pass, void **addresses);

#endif
