#include "kernels/cuda/cudnn/attention_graph.h"

#include "kernels/cuda/cudnn/graph.h"

#include <math.h>

enum { HEADS = 1, TOKENS = 2, COLUMNS = 3 };

static array layout_of(const attention_problem *problem, attention_operand which) {
  array layout = {.dtype = which == OPERAND_LSE ? GT_F32 : problem->dtype,
                  .shape.ndim = ATTENTION_DIMS};
  memcpy(layout.shape.dims, problem->operands[which].dims, sizeof problem->operands[which].dims);
  memcpy(layout.stride, problem->operands[which].strides, sizeof problem->operands[which].strides);
  return layout;
}

static cudnn_tensor operand(cudnn_plan *plan, const attention_problem *problem,
                            attention_operand which) {
  array layout = layout_of(problem, which);
  return cudnn_operand(plan, (int)which, &layout);
}

static cudnn_tensor transposed_operand(cudnn_plan *plan, const attention_problem *problem,
                                       attention_operand which) {
  array layout = layout_of(problem, which);
  layout = array_transpose(&layout, TOKENS, COLUMNS);
  return cudnn_operand(plan, (int)which, &layout);
}

static gt_shape with_columns(cudnn_tensor x, int64_t columns) {
  gt_shape shape = x.layout.shape;
  shape.dims[COLUMNS] = columns;
  return shape;
}

static cudnn_tensor product(cudnn_plan *plan, cudnn_tensor a, cudnn_tensor b, gt_dtype dtype) {
  gt_shape shape = with_columns(a, b.layout.shape.dims[COLUMNS]);
  cudnn_tensor out = cudnn_virtual(plan, dtype, &shape);
  cudnn_matmul(plan, a, b, out);
  return out;
}

static cudnn_tensor reduce_rows(cudnn_plan *plan, cudnnReduceTensorOp_t mode, cudnn_tensor x) {
  gt_shape shape = with_columns(x, 1);
  cudnn_tensor out = cudnn_virtual(plan, GT_F32, &shape);
  cudnn_reduce(plan, mode, x, out);
  return out;
}

static cudnn_tensor mask_future(cudnn_plan *plan, cudnn_tensor scores) {
  const gt_shape *shape = &scores.layout.shape;
  cudnn_tensor query_index = cudnn_index(plan, scores, TOKENS);
  cudnn_tensor key_index = cudnn_index(plan, scores, COLUMNS);
  cudnn_tensor seen = cudnn_virtual(plan, GT_BOOL, shape);
  cudnn_pointwise(plan, CUDNN_POINTWISE_CMP_GE, (cudnn_tensor[]){query_index, key_index}, 2, seen);
  cudnn_tensor choices[] = {scores, cudnn_scalar(plan, -INFINITY), seen};
  cudnn_tensor masked = cudnn_virtual(plan, GT_F32, shape);
  cudnn_pointwise(plan, CUDNN_POINTWISE_BINARY_SELECT, choices, 3, masked);
  return masked;
}

static void forward_graph(cudnn_plan *plan, const attention_problem *problem) {
  cudnn_tensor query = operand(plan, problem, OPERAND_QUERY);
  cudnn_tensor key = transposed_operand(plan, problem, OPERAND_KEY);
  cudnn_tensor value = operand(plan, problem, OPERAND_VALUE);
  cudnn_tensor out = operand(plan, problem, OPERAND_OUT);
  cudnn_tensor lse = operand(plan, problem, OPERAND_LSE);
  cudnn_tensor scale = cudnn_scalar(plan, problem->scale);

  cudnn_tensor scores = product(plan, query, key, GT_F32);
  scores = cudnn_binary(plan, CUDNN_POINTWISE_MUL, scores, scale);
  if (problem->causal)
    scores = mask_future(plan, scores);
  cudnn_tensor largest = reduce_rows(plan, CUDNN_REDUCE_TENSOR_MAX, scores);
  cudnn_tensor shifted = cudnn_binary(plan, CUDNN_POINTWISE_SUB, scores, largest);
  cudnn_tensor weights = cudnn_unary(plan, CUDNN_POINTWISE_EXP, shifted);
  cudnn_tensor sum = reduce_rows(plan, CUDNN_REDUCE_TENSOR_ADD, weights);
  cudnn_tensor log_sum = cudnn_unary(plan, CUDNN_POINTWISE_LOG, sum);
  cudnn_pointwise(plan, CUDNN_POINTWISE_ADD, (cudnn_tensor[]){largest, log_sum}, 2, lse);
  cudnn_tensor probabilities = cudnn_virtual(plan, problem->dtype, &scores.layout.shape);
  cudnn_pointwise(plan, CUDNN_POINTWISE_DIV, (cudnn_tensor[]){weights, sum}, 2, probabilities);
  cudnn_matmul(plan, probabilities, value, out);
}

/* Each query's dot product of out and dout. The pattern has a place for dropout's scale. */
static cudnn_tensor row_dots(cudnn_plan *plan, cudnn_tensor dout, cudnn_tensor out) {
  cudnn_tensor terms = cudnn_binary(plan, CUDNN_POINTWISE_MUL, dout, out);
  cudnn_tensor sums = reduce_rows(plan, CUDNN_REDUCE_TENSOR_ADD, terms);
  cudnn_tensor factors[] = {sums, cudnn_scalar(plan, 1)};
  cudnn_tensor dots = cudnn_scratch(plan, GT_F32, &sums.layout.shape);
  cudnn_pointwise(plan, CUDNN_POINTWISE_MUL, factors, 2, dots);
  return dots;
}

/* gradient = the transpose of `weights` times x, summed over the query heads of each key head. */
static void key_gradient(cudnn_plan *plan, cudnn_tensor weights, cudnn_tensor x,
                         cudnn_tensor gradient) {
  cudnn_tensor by_key = cudnn_transpose(plan, weights, x.layout.dtype);
  if (gradient.layout.shape.dims[HEADS] == x.layout.shape.dims[HEADS])
    cudnn_matmul(plan, by_key, x, gradient);
  else
    cudnn_reduce(plan, CUDNN_REDUCE_TENSOR_ADD, product(plan, by_key, x, x.layout.dtype), gradient);
}

static void backward_graph(cudnn_plan *plan, const attention_problem *problem) {
  cudnn_tensor query = operand(plan, problem, OPERAND_QUERY);
  cudnn_tensor key = transposed_operand(plan, problem, OPERAND_KEY);
  cudnn_tensor value = transposed_operand(plan, problem, OPERAND_VALUE);
  cudnn_tensor lse = operand(plan, problem, OPERAND_LSE);
  cudnn_tensor dout = operand(plan, problem, OPERAND_DOUT);
  cudnn_tensor scale = cudnn_scalar(plan, problem->scale);
  cudnn_tensor dots = row_dots(plan, dout, operand(plan, problem, OPERAND_OUT));

  cudnn_tensor scores = product(plan, query, key, GT_F32);
  scores = cudnn_binary(plan, CUDNN_POINTWISE_MUL, scores, scale);
  scores = cudnn_binary(plan, CUDNN_POINTWISE_SUB, scores, lse);
  if (problem->causal)
    scores = mask_future(plan, scores);
  cudnn_tensor probabilities = cudnn_unary(plan, CUDNN_POINTWISE_EXP, scores);
  key_gradient(plan, probabilities, dout, operand(plan, problem, OPERAND_DVALUE));

  cudnn_tensor dscores = product(plan, dout, value, GT_F32);
  dscores = cudnn_binary(plan, CUDNN_POINTWISE_SUB, dscores, dots);
  dscores = cudnn_binary(plan, CUDNN_POINTWISE_MUL, dscores, probabilities);
  dscores = cudnn_binary(plan, CUDNN_POINTWISE_MUL, dscores, scale);
  key_gradient(plan, dscores, query, operand(plan, problem, OPERAND_DKEY));

  /* An f32 sum in memory selects the engines whose workspace is linear in the length. */
  cudnn_tensor dquery = cudnn_scratch(plan, GT_F32, &query.layout.shape);
  cudnn_matmul(plan, dscores, cudnn_transpose(plan, key, problem->dtype), dquery);
  cudnn_pointwise(plan, CUDNN_POINTWISE_IDENTITY, &dquery, 1,
                  operand(plan, problem, OPERAND_DQUERY));
}

void cudnn_attention_graph(cudnn_plan *plan, const attention_problem *problem) {
  if (problem->backward)
    backward_graph(plan, problem);
  else
    forward_graph(plan, problem);
}
