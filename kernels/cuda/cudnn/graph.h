/* The tensors and operations of a plan's graph. cuDNN recognises a fused kernel by the exact
 * pattern of its operations and dtypes, so an equivalent graph may find no engine. */
#ifndef KERNELS_CUDA_CUDNN_GRAPH_H
#define KERNELS_CUDA_CUDNN_GRAPH_H

#include "kernels/cuda/cudnn/plan.h"
#include "runtime/array.h"

/* The bytes that every operand's address must be a multiple of. */
enum { CUDNN_ALIGNMENT = 16 };

typedef struct cudnn_tensor {
  cudnn_descriptor descriptor;
  array layout; /* its address is not used */
} cudnn_tensor;

/* Memory that the caller gives on each run, as operands[index]. */
cudnn_tensor cudnn_operand(cudnn_plan *plan, int index, const array *layout);
/* Dense memory that lives for one run. */
cudnn_tensor cudnn_scratch(cudnn_plan *plan, gt_dtype dtype, const gt_shape *shape);
/* A dense value that passes between operations and is never stored. */
cudnn_tensor cudnn_virtual(cudnn_plan *plan, gt_dtype dtype, const gt_shape *shape);
/* A constant of four dimensions. */
cudnn_tensor cudnn_scalar(cudnn_plan *plan, float value);

/* Finalises an operation that the caller has described. */
void cudnn_add_operation(cudnn_plan *plan, cudnn_descriptor operation);

/* All of these compute in f32, but for a boolean result. */
void cudnn_matmul(cudnn_plan *plan, cudnn_tensor a, cudnn_tensor b, cudnn_tensor out);
/* Reduces x over the dimensions in which `out` has size 1, or a fraction of x's size. */
void cudnn_reduce(cudnn_plan *plan, cudnnReduceTensorOp_t mode, cudnn_tensor x, cudnn_tensor out);
/* Takes up to three inputs. */
void cudnn_pointwise(cudnn_plan *plan, cudnnPointwiseMode_t mode, const cudnn_tensor *inputs,
                     int count, cudnn_tensor out);

/* These give a virtual tensor. It is f32 and has the shape of x, unless they say otherwise. */
cudnn_tensor cudnn_unary(cudnn_plan *plan, cudnnPointwiseMode_t mode, cudnn_tensor x);
cudnn_tensor cudnn_binary(cudnn_plan *plan, cudnnPointwiseMode_t mode, cudnn_tensor x,
                          cudnn_tensor y);
/* Each element's i32 index along `axis`. */
cudnn_tensor cudnn_index(cudnn_plan *plan, cudnn_tensor x, int64_t axis);
/* Swaps the last two dimensions, and converts to `dtype`. */
cudnn_tensor cudnn_transpose(cudnn_plan *plan, cudnn_tensor x, gt_dtype dtype);

#endif
