/* More elementwise ops: powers, logarithms, trigonometry and special functions. They follow the
 * rules of elementwise.h, and integers give f32. Angles are in radians. */
#ifndef GESTALT_TRANSCENDENTAL_H
#define GESTALT_TRANSCENDENTAL_H

#include "gestalt/tensor.h"

GT_BEGIN_DECLS

/* `1 / x`.
 * @op full @python reciprocal(input) @inplace */
gt_tensor gt_reciprocal(gt_tensor x);
/* 2 to the power `x`.
 * @op full @python exp2(input) @inplace */
gt_tensor gt_exp2(gt_tensor x);
/* `exp(x) - 1`, which keeps its precision where `x` is near 0.
 * @op full @python expm1(input) @inplace */
gt_tensor gt_expm1(gt_tensor x);
/* The logarithm of `x` to base 2.
 * @op full @python log2(input) @inplace */
gt_tensor gt_log2(gt_tensor x);
/* The logarithm of `x` to base 10.
 * @op full @python log10(input) @inplace */
gt_tensor gt_log10(gt_tensor x);
/* `a` times 2 to the power `b`.
 * @op follow @python ldexp(input: Operand, other: Operand) @inplace */
gt_tensor gt_ldexp(gt_tensor a, gt_tensor b);
/* `sqrt(a * a + b * b)`, computed without overflow.
 * @op follow @python hypot(input: Operand, other: Operand) @inplace */
gt_tensor gt_hypot(gt_tensor a, gt_tensor b);
/* `log(exp(a) + exp(b))`, computed without overflow.
 * @op follow @python logaddexp(input: Operand, other: Operand) */
gt_tensor gt_logaddexp(gt_tensor a, gt_tensor b);
/* gt_logaddexp in base 2.
 * @op follow @python logaddexp2(input: Operand, other: Operand) */
gt_tensor gt_logaddexp2(gt_tensor a, gt_tensor b);
/* `a * log(b)`, which is 0 where `a` is 0, unless `b` is NaN.
 * @op follow @python xlogy(input: Operand, other: Operand) @inplace */
gt_tensor gt_xlogy(gt_tensor a, gt_tensor b);
/* `a * log1p(b)`, which is 0 where `a` is 0, unless `b` is NaN.
 * @op follow @python special.xlog1py */
gt_tensor gt_xlog1py(gt_tensor a, gt_tensor b);

/* The tangent of `x`.
 * @op full @python tan(input) @inplace */
gt_tensor gt_tan(gt_tensor x);
/* The angle whose sine is `x`.
 * @op full @python asin(input) @python arcsin(input) @inplace */
gt_tensor gt_asin(gt_tensor x);
/* The angle whose cosine is `x`.
 * @op full @python acos(input) @python arccos(input) @inplace */
gt_tensor gt_acos(gt_tensor x);
/* The angle whose tangent is `x`.
 * @op follow @python atan(input) @python arctan(input) @inplace */
gt_tensor gt_atan(gt_tensor x);
/* The angle of the point whose height is `a` and whose distance to the right is `b`.
 * @op follow @python atan2(input: Operand, other: Operand)
 * @python arctan2(input: Operand, other: Operand) @inplace */
gt_tensor gt_atan2(gt_tensor a, gt_tensor b);
/* The hyperbolic sine of `x`.
 * @op full @python sinh(input) @inplace */
gt_tensor gt_sinh(gt_tensor x);
/* The hyperbolic cosine of `x`.
 * @op full @python cosh(input) @inplace */
gt_tensor gt_cosh(gt_tensor x);
/* The inverse of the hyperbolic sine.
 * @op follow @python asinh(input) @python arcsinh(input) @inplace */
gt_tensor gt_asinh(gt_tensor x);
/* The inverse of the hyperbolic cosine.
 * @op follow @python acosh(input) @python arccosh(input) @inplace */
gt_tensor gt_acosh(gt_tensor x);
/* The inverse of the hyperbolic tangent.
 * @op follow @python atanh(input) @python arctanh(input) @inplace */
gt_tensor gt_atanh(gt_tensor x);
/* `sin(pi x) / (pi x)`, and 1 at 0.
 * @op follow @python sinc(input) @inplace */
gt_tensor gt_sinc(gt_tensor x);
/* Degrees as radians.
 * @op follow @python deg2rad(input) @inplace */
gt_tensor gt_deg2rad(gt_tensor x);
/* Radians as degrees.
 * @op follow @python rad2deg(input) @inplace */
gt_tensor gt_rad2deg(gt_tensor x);

/* The error function of `x`.
 * @op follow @python erf(input) @inplace */
gt_tensor gt_erf(gt_tensor x);
/* `1 - erf(x)`, which keeps its precision where `x` is large.
 * @op follow @python erfc(input) @inplace */
gt_tensor gt_erfc(gt_tensor x);
/* The inverse of the error function.
 * @op full @python erfinv(input) @inplace */
gt_tensor gt_erfinv(gt_tensor x);
/* The standard normal distribution function at `x`.
 * @op follow @python special.ndtr */
gt_tensor gt_ndtr(gt_tensor x);
/* The inverse of gt_ndtr.
 * @op full @python special.ndtri */
gt_tensor gt_ndtri(gt_tensor x);
/* The logarithm of the absolute value of the gamma function.
 * @op follow @python lgamma(input) @inplace */
gt_tensor gt_lgamma(gt_tensor x);
/* The derivative of gt_lgamma.
 * @op follow @python digamma(input) @inplace */
gt_tensor gt_digamma(gt_tensor x);
/* `log(x / (1 - x))`, after `x` is clamped to [`margin`, 1 - `margin`] unless that is negative.
 * @op follow @python Tensor.logit */
gt_tensor gt_logit(gt_tensor x, double margin);

GT_END_DECLS
#endif
