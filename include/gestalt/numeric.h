/* More elementwise ops: rounding, remainders, bits, and the values that are not finite. They
 * follow the rules of elementwise.h. */
#ifndef GESTALT_NUMERIC_H
#define GESTALT_NUMERIC_H

#include "gestalt/tensor.h"

GT_BEGIN_DECLS

/* `x` rounded down.
 * @op follow @python floor(input) @inplace */
gt_tensor gt_floor(gt_tensor x);
/* `x` rounded up.
 * @op follow @python ceil(input) @inplace */
gt_tensor gt_ceil(gt_tensor x);
/* `x` rounded toward zero.
 * @op follow @python trunc(input) @python fix(input) @inplace */
gt_tensor gt_trunc(gt_tensor x);
/* The nearest whole number to `x`. A half goes to the even one.
 * @op follow @python Tensor.round */
gt_tensor gt_round(gt_tensor x);
/* gt_round at that many decimal places, which may be negative.
 * @op follow @python Tensor.round */
gt_tensor gt_round_decimals(gt_tensor x, int64_t decimals);
/* `x - trunc(x)`.
 * @op follow @python frac(input) @inplace */
gt_tensor gt_frac(gt_tensor x);

/* An integer that is divided by 0 gives 0, as a quotient and as a remainder. */

/* `a / b` rounded down, as `//` in Python. The gradient is zero.
 * @op follow @python floor_divide(input: Operand, other: Operand) @inplace */
gt_tensor gt_floor_divide(gt_tensor a, gt_tensor b);
/* `a / b` rounded toward zero. The gradient is zero.
 * @op follow @python Tensor.div */
gt_tensor gt_trunc_divide(gt_tensor a, gt_tensor b);
/* What gt_floor_divide leaves over, which has the sign of `b`, as `%` in Python.
 * @op follow @python remainder(input: Operand, other: Operand) @inplace */
gt_tensor gt_remainder(gt_tensor a, gt_tensor b);
/* What is left over when `a / b` is rounded toward zero, which has the sign of `a`.
 * @op follow @python fmod(input: Operand, other: Operand) @inplace */
gt_tensor gt_fmod(gt_tensor a, gt_tensor b);
/* The greatest common divisor of the integers `a` and `b`.
 * @op follow @python gcd(input: Operand, other: Operand) @inplace */
gt_tensor gt_gcd(gt_tensor a, gt_tensor b);
/* The least common multiple of the integers `a` and `b`.
 * @op follow @python lcm(input: Operand, other: Operand) @inplace */
gt_tensor gt_lcm(gt_tensor a, gt_tensor b);

/* `a & b`, for integers or bool.
 * @op follow @python Tensor.bitwise_and */
gt_tensor gt_bitwise_and(gt_tensor a, gt_tensor b);
/* `a | b`, for integers or bool.
 * @op follow @python Tensor.bitwise_or */
gt_tensor gt_bitwise_or(gt_tensor a, gt_tensor b);
/* `a ^ b`, for integers or bool.
 * @op follow @python Tensor.bitwise_xor */
gt_tensor gt_bitwise_xor(gt_tensor a, gt_tensor b);
/* `~x` for integers, and gt_logical_not for bool.
 * @op follow @python bitwise_not(input) @inplace */
gt_tensor gt_bitwise_not(gt_tensor x);
/* `a << b`, for integers. A negative `b` shifts every bit out.
 * @op follow @python bitwise_left_shift(input: Operand, other: Operand) @inplace */
gt_tensor gt_bitwise_left_shift(gt_tensor a, gt_tensor b);
/* `a >> b`, for integers, keeping the sign. A negative `b` shifts every bit out.
 * @op follow @python bitwise_right_shift(input: Operand, other: Operand) @inplace */
gt_tensor gt_bitwise_right_shift(gt_tensor a, gt_tensor b);

/* Whether `x` is NaN.
 * @op follow @python isnan(input) */
gt_tensor gt_isnan(gt_tensor x);
/* Whether `x` is infinite.
 * @op follow @python isinf(input) */
gt_tensor gt_isinf(gt_tensor x);
/* Whether `x` is positive infinity.
 * @op follow @python isposinf(input) */
gt_tensor gt_isposinf(gt_tensor x);
/* Whether `x` is negative infinity.
 * @op follow @python isneginf(input) */
gt_tensor gt_isneginf(gt_tensor x);
/* Whether `x` has a minus sign, as -0 does.
 * @op follow @python signbit(input) */
gt_tensor gt_signbit(gt_tensor x);
/* Whether `|a - b| <= absolute + relative * |b|`. An infinity is close only to itself, and so is
 * NaN if `nan_is_close`.
 * @op follow @python isclose(input, other: Operand, rtol=1e-5, atol=1e-8, equal_nan=False) */
gt_tensor gt_isclose(gt_tensor a, gt_tensor b, double relative, double absolute, bool nan_is_close);
/* `x` with other values in place of NaN and the infinities. GT_NONE stands for 0, and for the
 * largest and the lowest finite value.
 * @op follow
 * @python nan_to_num(input, nan: Operand = None, posinf: Operand = None, neginf: Operand = None)
 * @inplace */
gt_tensor gt_nan_to_num(gt_tensor x, gt_tensor for_nan, gt_tensor above, gt_tensor below);
/* The smaller of `a` and `b`, or the one that is not NaN.
 * @op follow @python fmin(input: Operand, other: Operand) */
gt_tensor gt_fmin(gt_tensor a, gt_tensor b);
/* The larger of `a` and `b`, or the one that is not NaN.
 * @op follow @python fmax(input: Operand, other: Operand) */
gt_tensor gt_fmax(gt_tensor a, gt_tensor b);
/* The size of `a` with the sign of `b`.
 * @op follow @python copysign(input: Operand, other: Operand) @inplace */
gt_tensor gt_copysign(gt_tensor a, gt_tensor b);
/* 0 where `a` is negative, `b` where it is zero, and 1 where it is positive. There is no gradient.
 * @op follow @python heaviside(input, values: Operand) @inplace */
gt_tensor gt_heaviside(gt_tensor a, gt_tensor b);

/* `start + weight * (end - start)`, which is exact at both ends.
 * @op follow @python lerp(input, end: Operand, weight: Operand) @inplace */
gt_tensor gt_lerp(gt_tensor start, gt_tensor end, gt_tensor weight);
/* `x + scale * a * b`, where `scale` is a constant.
 * @op follow @python addcmul(input, tensor1, tensor2, *, value: Operand = 1) @inplace */
gt_tensor gt_addcmul(gt_tensor x, gt_tensor a, gt_tensor b, gt_tensor scale);
/* `x + scale * a / b`, where `scale` is a constant.
 * @op follow @python addcdiv(input, tensor1, tensor2, *, value: Operand = 1) @inplace */
gt_tensor gt_addcdiv(gt_tensor x, gt_tensor a, gt_tensor b, gt_tensor scale);

GT_END_DECLS
#endif
