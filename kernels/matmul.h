/* Matrix products of floats. The two factors have one dtype. A result has that dtype too, or f32
 * if they are f16 or bf16. A product over nothing is zero. */
#ifndef KERNELS_MATMUL_H
#define KERNELS_MATMUL_H

#include "kernels/map.h"
#include "runtime/fault.h"

/* out = activation(a b + bias), or out += a b.
 * a is [..., m, k] and b is [..., k, n], with any strides (0 where a batch is broadcast). `out` is
 * dense [..., m, n]. Only a product with no batch dimensions has a bias or an activation. */
typedef struct matmul_args {
  const array *out, *a, *b;
  const array *bias;           /* optional: dense [n], of out's dtype */
  map_function activation;     /* MAP_COPY (none), MAP_RELU, MAP_GELU, MAP_GELU_TANH or MAP_SILU */
  const array *pre_activation; /* optional: like `out`, and gets a b + bias */
  bool accumulate;             /* only with no bias and no activation */
  /* Reads `pre_activation`, and out = a b times the activation's slope there. There is no bias. */
  bool backward;
} matmul_args;

/* The map that multiplies a gradient by an activation's slope. MAP_COPY for any other map. */
PORTABLE map_function map_slope(map_function activation) {
  return activation == MAP_RELU        ? MAP_RELU_GRAD
         : activation == MAP_GELU      ? MAP_GELU_GRAD
         : activation == MAP_SILU      ? MAP_SILU_GRAD
         : activation == MAP_GELU_TANH ? MAP_GELU_TANH_GRAD
                                       : MAP_COPY;
}

/* weight = dy^T x, and bias = the column sums of dy.
 * dy is [rows, out] and x is [rows, in], with any strides. `weight` is dense [out, in], and `bias`
 * is dense [out] of weight's dtype. */
typedef struct weight_gradient_args {
  const array *weight, *bias, *dy, *x; /* the bias is optional */
  bool accumulate;                     /* adds to `weight`; `bias` is overwritten all the same */
} weight_gradient_args;

/* How a GPU runs a product that has an epilogue (a bias, an activation or a bias gradient).
 * Only the first choice lets a small product, with or without one, bypass cuBLASLt. */
typedef enum epilogue_choice {
  EPILOGUE_FASTER,   /* whichever timed faster for the shape */
  EPILOGUE_FUSED,    /* in cuBLASLt's call, wherever it has an algorithm */
  EPILOGUE_SEPARATE, /* as a plain product and another kernel */
  EPILOGUE_OWN,      /* in a kernel of our own, wherever one serves */
} epilogue_choice;

GT_BEGIN_DECLS
extern epilogue_choice matmul_epilogue;
GT_END_DECLS

#endif
