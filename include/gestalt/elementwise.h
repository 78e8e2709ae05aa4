/* Elementwise ops, with the broadcasting, type promotion and gradients of PyTorch. */
#ifndef GESTALT_ELEMENTWISE_H
#define GESTALT_ELEMENTWISE_H

#include "gestalt/tensor.h"

GT_BEGIN_DECLS

/* Local. Constants that may stand for one of two operands, for a bound of gt_clamp or for a value
 * of gt_where, as Python numbers do in PyTorch: gt_sub(gt_scalar(1), x). They own nothing and need
 * no release. A gt_scalar makes an integer tensor's result f32, and a gt_integer does not. */
gt_tensor gt_scalar(double value);
gt_tensor gt_integer(int64_t value);

gt_tensor gt_add(gt_tensor a, gt_tensor b);
gt_tensor gt_sub(gt_tensor a, gt_tensor b);
gt_tensor gt_mul(gt_tensor a, gt_tensor b);
/* True division: integers give f32. */
gt_tensor gt_div(gt_tensor a, gt_tensor b);
gt_tensor gt_pow(gt_tensor base, gt_tensor exponent);
gt_tensor gt_minimum(gt_tensor a, gt_tensor b);
gt_tensor gt_maximum(gt_tensor a, gt_tensor b);

gt_tensor gt_neg(gt_tensor x);
gt_tensor gt_abs(gt_tensor x);
gt_tensor gt_sign(gt_tensor x);
gt_tensor gt_exp(gt_tensor x);
gt_tensor gt_log(gt_tensor x);
gt_tensor gt_sqrt(gt_tensor x);
gt_tensor gt_rsqrt(gt_tensor x);
gt_tensor gt_sin(gt_tensor x);
gt_tensor gt_cos(gt_tensor x);
gt_tensor gt_tanh(gt_tensor x);
gt_tensor gt_sigmoid(gt_tensor x);
gt_tensor gt_relu(gt_tensor x);
/* The exact form, and the tanh approximation that GPT-2 uses. */
gt_tensor gt_gelu(gt_tensor x);
gt_tensor gt_gelu_tanh(gt_tensor x);
gt_tensor gt_silu(gt_tensor x);
/* One of the bounds may be GT_NONE. */
gt_tensor gt_clamp(gt_tensor x, gt_tensor low, gt_tensor high);

/* These give bool. */
gt_tensor gt_eq(gt_tensor a, gt_tensor b);
gt_tensor gt_ne(gt_tensor a, gt_tensor b);
gt_tensor gt_lt(gt_tensor a, gt_tensor b);
gt_tensor gt_le(gt_tensor a, gt_tensor b);
gt_tensor gt_gt(gt_tensor a, gt_tensor b);
gt_tensor gt_ge(gt_tensor a, gt_tensor b);
gt_tensor gt_logical_and(gt_tensor a, gt_tensor b);
gt_tensor gt_logical_or(gt_tensor a, gt_tensor b);
gt_tensor gt_logical_xor(gt_tensor a, gt_tensor b);
gt_tensor gt_logical_not(gt_tensor x);
gt_tensor gt_isfinite(gt_tensor x);

/* The condition and the mask are bool. masked_fill keeps the shape and dtype of x. */
gt_tensor gt_where(gt_tensor condition, gt_tensor a, gt_tensor b);
gt_tensor gt_masked_fill(gt_tensor x, gt_tensor mask, double value);

/* Floats become integers by truncation. A P tensor stays P only if a float is widened. */
gt_tensor gt_cast(gt_tensor x, gt_dtype dtype);

GT_END_DECLS
#endif
