/* The graphs that cuDNN recognises as fused attention and its gradient. */
#ifndef KERNELS_CUDA_CUDNN_ATTENTION_GRAPH_H
#define KERNELS_CUDA_CUDNN_ATTENTION_GRAPH_H

#include "kernels/cuda/cudnn/plan.h"

/* The forward pass has the operands before OPERAND_DOUT. */
typedef enum attention_operand {
  OPERAND_QUERY,
  OPERAND_KEY,
  OPERAND_VALUE,
  OPERAND_OUT,
  OPERAND_LSE,
  OPERAND_DOUT,
  OPERAND_DQUERY,
  OPERAND_DKEY,
  OPERAND_DVALUE,
  ATTENTION_OPERANDS
} attention_operand;

enum { ATTENTION_DIMS = 4 };

/* All that a plan depends on. It is a cache key, so it has no padding. */
typedef struct attention_problem {
  struct {
    int64_t dims[ATTENTION_DIMS], strides[ATTENTION_DIMS]; /* [rows, heads, tokens, size] */
  } operands[ATTENTION_OPERANDS];
  gt_dtype dtype;
  float scale;
  int64_t causal, backward, deterministic;
} attention_problem;

void cudnn_attention_graph(cudnn_plan *plan, const attention_problem *problem);

#endif
