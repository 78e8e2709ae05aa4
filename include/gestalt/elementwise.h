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

/* `a + b`.
 * @op follow @python Tensor.add */
gt_tensor gt_add(gt_tensor a, gt_tensor b);
/* `a - b`.
 * @op follow @python Tensor.sub */
gt_tensor gt_sub(gt_tensor a, gt_tensor b);
/* `a * b`.
 * @op follow @python Tensor.mul */
gt_tensor gt_mul(gt_tensor a, gt_tensor b);
/* `a / b`. This is true division, so integers give f32.
 * @op follow @python Tensor.div */
gt_tensor gt_div(gt_tensor a, gt_tensor b);
/* `a` to the power `b`.
 * @op full @python Tensor.pow */
gt_tensor gt_pow(gt_tensor a, gt_tensor b);
/* The smaller of `a` and `b`, or NaN if either is NaN. A tie shares the gradient.
 * @op follow @python minimum(input, other: Operand) */
gt_tensor gt_minimum(gt_tensor a, gt_tensor b);
/* The larger of `a` and `b`, or NaN if either is NaN. A tie shares the gradient.
 * @op follow @python maximum(input, other: Operand) */
gt_tensor gt_maximum(gt_tensor a, gt_tensor b);

/* `-x`.
 * @op follow @python neg(input) @python negative(input) @inplace */
gt_tensor gt_neg(gt_tensor x);
/* The absolute value of `x`.
 * @op follow @python abs(input) @python absolute(input) @inplace */
gt_tensor gt_abs(gt_tensor x);
/* -1, 0 or 1, as `x` is negative, zero or positive.
 * @op follow @python sign(input) @python sgn(input) @inplace */
gt_tensor gt_sign(gt_tensor x);
/* e to the power `x`.
 * @op full @python exp(input) @inplace */
gt_tensor gt_exp(gt_tensor x);
/* The natural logarithm of `x`.
 * @op full @python log(input) @inplace */
gt_tensor gt_log(gt_tensor x);
/* `log(1 + x)`, which keeps its precision where `x` is near 0.
 * @op full @python log1p(input) @inplace */
gt_tensor gt_log1p(gt_tensor x);
/* The square root of `x`.
 * @op follow @python sqrt(input) @inplace */
gt_tensor gt_sqrt(gt_tensor x);
/* One over the square root of `x`.
 * @op follow @python rsqrt(input) @inplace */
gt_tensor gt_rsqrt(gt_tensor x);
/* The sine of `x`, which is in radians.
 * @op follow @python sin(input) @inplace */
gt_tensor gt_sin(gt_tensor x);
/* The cosine of `x`, which is in radians.
 * @op follow @python cos(input) @inplace */
gt_tensor gt_cos(gt_tensor x);
/* The hyperbolic tangent of `x`.
 * @op follow @python tanh(input) @inplace */
gt_tensor gt_tanh(gt_tensor x);
/* `1 / (1 + exp(-x))`.
 * @op follow @python sigmoid(input) @inplace */
gt_tensor gt_sigmoid(gt_tensor x);
/* `x` where it is positive, and 0 elsewhere.
 * @op follow @python relu(input) @inplace */
gt_tensor gt_relu(gt_tensor x);
/* `x` times the standard normal distribution function at `x`.
 * @op follow @python gelu(input) */
gt_tensor gt_gelu(gt_tensor x);
/* The approximation of gt_gelu by tanh that GPT-2 uses.
 * @op follow @python functional.gelu */
gt_tensor gt_gelu_tanh(gt_tensor x);
/* `x * sigmoid(x)`.
 * @op follow @python silu(input) */
gt_tensor gt_silu(gt_tensor x);
/* `x`, raised to at least `low` and then lowered to at most `high`. One of the bounds may be
 * GT_NONE.
 * @op follow @python clamp(input, min: Operand = None, max: Operand = None)
 * @python clip(input, min: Operand = None, max: Operand = None) @inplace */
gt_tensor gt_clamp(gt_tensor x, gt_tensor low, gt_tensor high);

/* `a == b`, as bool.
 * @op follow @python eq(input, other: Operand) */
gt_tensor gt_eq(gt_tensor a, gt_tensor b);
/* `a != b`, as bool.
 * @op follow @python ne(input, other: Operand) @python not_equal(input, other: Operand) */
gt_tensor gt_ne(gt_tensor a, gt_tensor b);
/* `a < b`, as bool.
 * @op follow @python lt(input, other: Operand) @python less(input, other: Operand) */
gt_tensor gt_lt(gt_tensor a, gt_tensor b);
/* `a <= b`, as bool.
 * @op follow @python le(input, other: Operand) @python less_equal(input, other: Operand) */
gt_tensor gt_le(gt_tensor a, gt_tensor b);
/* `a > b`, as bool.
 * @op follow @python gt(input, other: Operand) @python greater(input, other: Operand) */
gt_tensor gt_gt(gt_tensor a, gt_tensor b);
/* `a >= b`, as bool.
 * @op follow @python ge(input, other: Operand) @python greater_equal(input, other: Operand) */
gt_tensor gt_ge(gt_tensor a, gt_tensor b);
/* Whether `a` and `b` are both nonzero.
 * @op follow @python logical_and(input, other: Operand) @inplace */
gt_tensor gt_logical_and(gt_tensor a, gt_tensor b);
/* Whether `a` or `b` is nonzero.
 * @op follow @python logical_or(input, other: Operand) @inplace */
gt_tensor gt_logical_or(gt_tensor a, gt_tensor b);
/* Whether exactly one of `a` and `b` is nonzero.
 * @op follow @python logical_xor(input, other: Operand) @inplace */
gt_tensor gt_logical_xor(gt_tensor a, gt_tensor b);
/* Whether `x` is zero.
 * @op follow @python logical_not(input) @inplace */
gt_tensor gt_logical_not(gt_tensor x);
/* Whether `x` is neither infinite nor NaN.
 * @op follow @python isfinite(input) */
gt_tensor gt_isfinite(gt_tensor x);

/* `a` where the bool `condition` is true, and `b` elsewhere.
 * @op follow @python gestalt.where */
gt_tensor gt_where(gt_tensor condition, gt_tensor a, gt_tensor b);
/* `x` with `value` where the bool `mask` is true. The mask broadcasts to the shape of `x`.
 * @op follow @python Tensor.masked_fill */
gt_tensor gt_masked_fill(gt_tensor x, gt_tensor mask, double value);

/* Floats become integers by truncation. A P tensor stays P only if a float is widened.
 * @op keep @python Tensor.to */
gt_tensor gt_cast(gt_tensor x, gt_dtype dtype);

GT_END_DECLS
#endif
