/* The ops of numeric.h and transcendental.h that are not rows of the table of maps. */
#include "ops/elementwise/formula.h"

#include <math.h>

static gt_tensor times(gt_tensor x, double scale) {
  return gt_mul(x, gt_scalar(scale));
}

static gt_tensor is_nan(gt_tensor x) {
  return gt_ne(x, x);
}

/* No op takes constants alone, so one may have to become a tensor like the one beside it. */
static gt_tensor as_tensor(gt_tensor operand, gt_tensor beside) {
  if (!handle_is_constant(operand))
    return operand;
  gt_layout layout = gt_layout_broadcast(gt_layout_of(beside).placement);
  return gt_add(gt_zeros(GT_SCALAR, gt_dtype_of(beside), layout), operand);
}

static gt_tensor either_or_nan(gt_tensor prefers_a, gt_tensor a, gt_tensor b) {
  return gt_where(gt_logical_or(prefers_a, is_nan(as_tensor(b, a))), a, b);
}

static gt_tensor least_common_multiple(gt_tensor a, gt_tensor b) {
  gt_tensor divisor = as_dtype(gt_gcd(a, b), GT_I64);
  return gt_abs(gt_mul(gt_trunc_divide(a, divisor), b));
}

/* clang-format off */
FORMULA_OF_ONE(frac, AS_GIVEN, gt_sub(x[0], gt_trunc(x[0])))
FORMULA_OF_TWO(lcm, AS_NUMBERS, least_common_multiple(x[0], x[1]))
FORMULA_OF_ONE(isnan, AS_GIVEN, is_nan(x[0]))
FORMULA_OF_ONE(isinf, AS_GIVEN, gt_eq(gt_abs(x[0]), gt_scalar(INFINITY)))
FORMULA_OF_ONE(isposinf, AS_GIVEN, gt_eq(x[0], gt_scalar(INFINITY)))
FORMULA_OF_ONE(isneginf, AS_GIVEN, gt_eq(x[0], gt_scalar(-INFINITY)))
FORMULA_OF_ONE(signbit, AS_GIVEN, gt_lt(gt_copysign(gt_scalar(1), x[0]), gt_integer(0)))
FORMULA_OF_TWO(fmin, AS_NUMBERS, either_or_nan(gt_le(x[0], x[1]), x[0], x[1]))
FORMULA_OF_TWO(fmax, AS_NUMBERS, either_or_nan(gt_ge(x[0], x[1]), x[0], x[1]))
FORMULA_OF_ONE(deg2rad, AS_FLOATS, times(x[0], M_PI / 180))
FORMULA_OF_ONE(rad2deg, AS_FLOATS, times(x[0], 180 / M_PI))
FORMULA_OF_ONE(ndtr, AS_FLOATS, times(gt_erfc(times(x[0], -M_SQRT1_2)), 0.5))
/* clang-format on */

FORMULA_OF_TWO(ldexp, AS_FLOATS, gt_mul(x[0], gt_exp2(as_tensor(x[1], x[0]))))
FORMULA_OF_TWO(logaddexp2, AS_FLOATS,
               times(gt_logaddexp(times(as_tensor(x[0], x[1]), M_LN2),
                                  times(as_tensor(x[1], x[0]), M_LN2)),
                     M_LOG2E))

static gt_tensor step_at_zero(gt_tensor x, gt_tensor at_zero) {
  gt_tensor chosen = gt_where(gt_eq(x, gt_integer(0)), at_zero, gt_gt(x, gt_integer(0)));
  return gt_contiguous(gt_detach(chosen));
}

FORMULA_OF_TWO(heaviside, AS_NUMBERS, step_at_zero(as_tensor(x[0], x[1]), x[1]))

FORMULA(bitwise_not, 1, "x", AS_GIVEN) {
  gt_dtype dtype = gt_dtype_of(x[0]);
  if (!dtype_is_float(dtype))
    return dtype == GT_BOOL ? gt_logical_not(x[0]) : gt_bitwise_xor(x[0], gt_integer(-1));
  op_refuse(&(op_call){.op = &bitwise_not_formula.op, .in = {x[0]}}, "Use gt_cast",
            "it takes integers or bool");
  return FAILED;
}

gt_tensor gt_bitwise_not(gt_tensor x) {
  return formula_apply(&bitwise_not_formula, &x, NULL, 0);
}

/* A positive power of 10 is exact, where its reciprocal is not. */
FORMULA(round_decimals, 1, "x", AS_NUMBERS) {
  gt_tensor power = gt_scalar(pow(10, fabs(p[0])));
  if (dtype_is_float(gt_dtype_of(x[0])) && p[0] >= 0)
    return gt_div(gt_round(gt_mul(x[0], power)), power);
  if (p[0] >= 0)
    return gt_round(x[0]);
  gt_tensor real = dtype_is_float(gt_dtype_of(x[0])) ? x[0] : gt_cast(x[0], GT_F64);
  return gt_mul(gt_round(gt_div(real, power)), power);
}

gt_tensor gt_round_decimals(gt_tensor x, int64_t decimals) {
  return formula_apply(&round_decimals_formula, &x, &(double){(double)decimals}, 0);
}

FORMULA(isclose, 2, "a,b", AS_NUMBERS) {
  gt_tensor a = as_tensor(x[0], x[1]);
  gt_tensor b = as_tensor(x[1], x[0]);
  gt_tensor equal = gt_eq(a, b);
  if (p[2] != 0)
    equal = gt_logical_or(equal, gt_logical_and(is_nan(a), is_nan(b)));
  if (!dtype_is_float(gt_dtype_of(a))) {
    a = gt_cast(a, GT_F64);
    b = gt_cast(b, GT_F64);
  }
  gt_tensor gap = gt_abs(gt_sub(a, b));
  gt_tensor allowed = gt_add(gt_abs(times(b, p[0])), gt_scalar(p[1]));
  return gt_logical_or(equal, gt_logical_and(gt_isfinite(gap), gt_le(gap, allowed)));
}

gt_tensor gt_isclose(gt_tensor a, gt_tensor b, double relative, double absolute,
                     bool nan_is_close) {
  if (relative >= 0 && absolute >= 0)
    return formula_apply(&isclose_formula, (gt_tensor[]){a, b},
                         (double[]){relative, absolute, nan_is_close}, 0);
  gt_fail("isclose: the tolerances are %g and %g, and neither may be negative", relative, absolute);
  return FAILED;
}

static double largest_finite(gt_dtype dtype) {
  const dtype_traits *traits = dtype_traits_of(dtype);
  return ldexp(2 - ldexp(1, 1 - traits->digits), (1 << (traits->exponent_bits - 1)) - 1);
}

FORMULA(nan_to_num, 4, "x,for_nan,above,below", AS_GIVEN) {
  gt_dtype dtype = gt_dtype_of(x[0]);
  if (!dtype_is_float(dtype))
    return gt_contiguous(x[0]);
  const double defaults[] = {0, largest_finite(dtype), -largest_finite(dtype)};
  const gt_tensor places[] = {is_nan(x[0]), gt_isposinf(x[0]), gt_isneginf(x[0])};
  gt_tensor result = x[0];
  for (int i = 0; i < 3; i++)
    result =
        gt_where(places[i], handle_is_none(x[i + 1]) ? gt_scalar(defaults[i]) : x[i + 1], result);
  return as_dtype(result, dtype);
}

gt_tensor gt_nan_to_num(gt_tensor x, gt_tensor for_nan, gt_tensor above, gt_tensor below) {
  return formula_apply(&nan_to_num_formula, (gt_tensor[]){x, for_nan, above, below}, NULL,
                       ~INPUT(0));
}

/* It goes from the nearer end. */
FORMULA(lerp, 3, "start,end,weight", AS_FLOATS) {
  gt_tensor start = as_tensor(x[0], handle_is_constant(x[1]) ? x[2] : x[1]);
  gt_tensor weight = as_tensor(x[2], start);
  gt_tensor is_near = gt_lt(gt_abs(weight), gt_scalar(0.5));
  gt_tensor share = gt_where(is_near, weight, gt_sub(weight, gt_integer(1)));
  return gt_add(gt_where(is_near, start, x[1]), gt_mul(share, gt_sub(x[1], start)));
}

gt_tensor gt_lerp(gt_tensor start, gt_tensor end, gt_tensor weight) {
  return formula_apply(&lerp_formula, (gt_tensor[]){start, end, weight}, NULL, 0);
}

FORMULA(addcmul, 4, "x,a,b,scale", AS_NUMBERS) {
  return gt_add(x[0], gt_mul(gt_mul(x[3], x[1]), x[2]));
}

gt_tensor gt_addcmul(gt_tensor x, gt_tensor a, gt_tensor b, gt_tensor scale) {
  return formula_apply(&addcmul_formula, (gt_tensor[]){x, a, b, scale}, NULL, 0);
}

FORMULA(addcdiv, 4, "x,a,b,scale", AS_FLOATS) {
  return gt_add(x[0], gt_div(gt_mul(x[3], x[1]), x[2]));
}

gt_tensor gt_addcdiv(gt_tensor x, gt_tensor a, gt_tensor b, gt_tensor scale) {
  return formula_apply(&addcdiv_formula, (gt_tensor[]){x, a, b, scale}, NULL, 0);
}
