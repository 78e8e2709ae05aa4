#include "kernels/cuda/cudnn/graph.h"

#include "runtime/error.h"

enum { SCRATCH_ALIGNMENT = 256 };

static const cudnnDataType_t data_types[] = {
    [GT_BOOL] = CUDNN_DATA_BOOLEAN, [GT_U8] = CUDNN_DATA_UINT8,  [GT_I32] = CUDNN_DATA_INT32,
    [GT_I64] = CUDNN_DATA_INT64,    [GT_F16] = CUDNN_DATA_HALF,  [GT_BF16] = CUDNN_DATA_BFLOAT16,
    [GT_F32] = CUDNN_DATA_FLOAT,    [GT_F64] = CUDNN_DATA_DOUBLE};

static void set_dtype(cudnn_plan *plan, cudnn_descriptor target, cudnnBackendAttributeName_t name,
                      gt_dtype dtype) {
  cudnn_set(plan, target, name, CUDNN_TYPE_DATA_TYPE, 1, &data_types[dtype]);
}

/* A tensor with no binding is virtual. */
static cudnn_tensor add_tensor(cudnn_plan *plan, const array *layout,
                               const cudnn_binding *binding) {
  int64_t id = ++plan->tensor_count;
  int64_t ndim = layout->shape.ndim;
  int64_t alignment = CUDNN_ALIGNMENT;
  bool is_virtual = !binding;
  bool by_value = binding && binding->kind == BOUND_TO_SCALAR;
  cudnn_descriptor tensor = cudnn_describe(plan, CUDNN_BACKEND_TENSOR_DESCRIPTOR);
  set_dtype(plan, tensor, CUDNN_ATTR_TENSOR_DATA_TYPE, layout->dtype);
  cudnn_set(plan, tensor, CUDNN_ATTR_TENSOR_DIMENSIONS, CUDNN_TYPE_INT64, ndim, layout->shape.dims);
  cudnn_set(plan, tensor, CUDNN_ATTR_TENSOR_STRIDES, CUDNN_TYPE_INT64, ndim, layout->stride);
  cudnn_set(plan, tensor, CUDNN_ATTR_TENSOR_UNIQUE_ID, CUDNN_TYPE_INT64, 1, &id);
  cudnn_set(plan, tensor, CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, CUDNN_TYPE_INT64, 1, &alignment);
  cudnn_set(plan, tensor, CUDNN_ATTR_TENSOR_IS_VIRTUAL, CUDNN_TYPE_BOOLEAN, 1, &is_virtual);
  cudnn_set(plan, tensor, CUDNN_ATTR_TENSOR_IS_BY_VALUE, CUDNN_TYPE_BOOLEAN, 1, &by_value);
  cudnn_finalize(plan, tensor);
  if (binding) {
    if (plan->binding_count == CUDNN_PLAN_BINDINGS)
      fatal("a cuDNN graph binds at most %d tensors", CUDNN_PLAN_BINDINGS);
    plan->bindings[plan->binding_count] = *binding;
    plan->bindings[plan->binding_count++].id = id;
  }
  return (cudnn_tensor){tensor, *layout};
}

void cudnn_add_operation(cudnn_plan *plan, cudnn_descriptor operation) {
  if (plan->operation_count == CUDNN_PLAN_OPERATIONS)
    fatal("a cuDNN graph holds at most %d operations", CUDNN_PLAN_OPERATIONS);
  cudnn_finalize(plan, operation);
  plan->operations[plan->operation_count++] = operation;
}

cudnn_tensor cudnn_operand(cudnn_plan *plan, int index, const array *layout) {
  return add_tensor(plan, layout, &(cudnn_binding){BOUND_TO_OPERAND, .place = (size_t)index});
}

cudnn_tensor cudnn_scratch(cudnn_plan *plan, gt_dtype dtype, const gt_shape *shape) {
  array layout = array_dense(NULL, dtype, GT_CUDA, shape);
  cudnn_binding binding = {BOUND_TO_SCRATCH, .place = plan->scratch_bytes};
  int64_t units = ceil_div((int64_t)array_bytes(&layout), SCRATCH_ALIGNMENT);
  plan->scratch_bytes += (size_t)units * SCRATCH_ALIGNMENT;
  return add_tensor(plan, &layout, &binding);
}

cudnn_tensor cudnn_virtual(cudnn_plan *plan, gt_dtype dtype, const gt_shape *shape) {
  array layout = array_dense(NULL, dtype, GT_CUDA, shape);
  return add_tensor(plan, &layout, NULL);
}

cudnn_tensor cudnn_scalar(cudnn_plan *plan, float value) {
  array layout = array_dense(NULL, GT_F32, GT_CPU, &GT_SHAPE(1, 1, 1, 1));
  return add_tensor(plan, &layout, &(cudnn_binding){BOUND_TO_SCALAR, .scalar = value});
}

void cudnn_matmul(cudnn_plan *plan, cudnn_tensor a, cudnn_tensor b, cudnn_tensor out) {
  cudnn_descriptor options = cudnn_describe(plan, CUDNN_BACKEND_MATMUL_DESCRIPTOR);
  set_dtype(plan, options, CUDNN_ATTR_MATMUL_COMP_TYPE, GT_F32);
  cudnn_finalize(plan, options);
  cudnn_descriptor operation = cudnn_describe(plan, CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR);
  cudnn_link(plan, operation, CUDNN_ATTR_OPERATION_MATMUL_ADESC, a.descriptor);
  cudnn_link(plan, operation, CUDNN_ATTR_OPERATION_MATMUL_BDESC, b.descriptor);
  cudnn_link(plan, operation, CUDNN_ATTR_OPERATION_MATMUL_CDESC, out.descriptor);
  cudnn_link(plan, operation, CUDNN_ATTR_OPERATION_MATMUL_DESC, options);
  cudnn_add_operation(plan, operation);
}

void cudnn_reduce(cudnn_plan *plan, cudnnReduceTensorOp_t mode, cudnn_tensor x, cudnn_tensor out) {
  cudnn_descriptor options = cudnn_describe(plan, CUDNN_BACKEND_REDUCTION_DESCRIPTOR);
  set_dtype(plan, options, CUDNN_ATTR_REDUCTION_COMP_TYPE, GT_F32);
  cudnn_set(plan, options, CUDNN_ATTR_REDUCTION_OPERATOR, CUDNN_TYPE_REDUCTION_OPERATOR_TYPE, 1,
            &mode);
  cudnn_finalize(plan, options);
  cudnn_descriptor operation = cudnn_describe(plan, CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR);
  cudnn_link(plan, operation, CUDNN_ATTR_OPERATION_REDUCTION_DESC, options);
  cudnn_link(plan, operation, CUDNN_ATTR_OPERATION_REDUCTION_XDESC, x.descriptor);
  cudnn_link(plan, operation, CUDNN_ATTR_OPERATION_REDUCTION_YDESC, out.descriptor);
  cudnn_add_operation(plan, operation);
}

static void add_pointwise(cudnn_plan *plan, cudnnPointwiseMode_t mode, const int64_t *axis,
                          const cudnn_tensor *inputs, int count, cudnn_tensor out) {
  static const cudnnBackendAttributeName_t ports[] = {CUDNN_ATTR_OPERATION_POINTWISE_XDESC,
                                                      CUDNN_ATTR_OPERATION_POINTWISE_BDESC,
                                                      CUDNN_ATTR_OPERATION_POINTWISE_TDESC};
  cudnn_descriptor options = cudnn_describe(plan, CUDNN_BACKEND_POINTWISE_DESCRIPTOR);
  cudnn_set(plan, options, CUDNN_ATTR_POINTWISE_MODE, CUDNN_TYPE_POINTWISE_MODE, 1, &mode);
  set_dtype(plan, options, CUDNN_ATTR_POINTWISE_MATH_PREC,
            out.layout.dtype == GT_BOOL ? GT_BOOL : GT_F32);
  if (axis)
    cudnn_set(plan, options, CUDNN_ATTR_POINTWISE_AXIS, CUDNN_TYPE_INT64, 1, axis);
  cudnn_finalize(plan, options);
  cudnn_descriptor operation = cudnn_describe(plan, CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR);
  cudnn_link(plan, operation, CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, options);
  for (int i = 0; i < count; i++)
    cudnn_link(plan, operation, ports[i], inputs[i].descriptor);
  cudnn_link(plan, operation, CUDNN_ATTR_OPERATION_POINTWISE_YDESC, out.descriptor);
  cudnn_add_operation(plan, operation);
}

void cudnn_pointwise(cudnn_plan *plan, cudnnPointwiseMode_t mode, const cudnn_tensor *inputs,
                     int count, cudnn_tensor out) {
  add_pointwise(plan, mode, NULL, inputs, count, out);
}

cudnn_tensor cudnn_unary(cudnn_plan *plan, cudnnPointwiseMode_t mode, cudnn_tensor x) {
  cudnn_tensor out = cudnn_virtual(plan, GT_F32, &x.layout.shape);
  cudnn_pointwise(plan, mode, &x, 1, out);
  return out;
}

cudnn_tensor cudnn_binary(cudnn_plan *plan, cudnnPointwiseMode_t mode, cudnn_tensor x,
                          cudnn_tensor y) {
  cudnn_tensor out = cudnn_virtual(plan, GT_F32, &x.layout.shape);
  cudnn_pointwise(plan, mode, (cudnn_tensor[]){x, y}, 2, out);
  return out;
}

cudnn_tensor cudnn_index(cudnn_plan *plan, cudnn_tensor x, int64_t axis) {
  cudnn_tensor out = cudnn_virtual(plan, GT_I32, &x.layout.shape);
  add_pointwise(plan, CUDNN_POINTWISE_GEN_INDEX, &axis, &x, 1, out);
  return out;
}

cudnn_tensor cudnn_transpose(cudnn_plan *plan, cudnn_tensor x, gt_dtype dtype) {
  int64_t last = x.layout.shape.ndim - 1;
  array layout = array_transpose(&x.layout, last - 1, last);
  layout.dtype = dtype;
  cudnn_tensor out = add_tensor(plan, &layout, NULL);
  cudnn_descriptor operation = cudnn_describe(plan, CUDNN_BACKEND_OPERATION_RESHAPE_DESCRIPTOR);
  cudnn_link(plan, operation, CUDNN_ATTR_OPERATION_RESHAPE_XDESC, x.descriptor);
  cudnn_link(plan, operation, CUDNN_ATTR_OPERATION_RESHAPE_YDESC, out.descriptor);
  cudnn_add_operation(plan, operation);
  return out;
}
