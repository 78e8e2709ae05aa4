/* Stand-ins without branches for the library functions that are too long to keep up with memory.
 * Their polynomials are minimax fits. For a result that will be rounded to f16 or bf16 (HalfResult)
 * they err by under 1/64 of its last place, and otherwise by under 3 ulps. */
#ifndef KERNELS_CUDA_MAP_SHORTCUTS_CUH
#define KERNELS_CUDA_MAP_SHORTCUTS_CUH

#include "kernels/cuda/common/numbers.cuh"
#include "kernels/elementary.h"
#include "kernels/map_function.h"

/* Adding it rounds a small number to an integer, which the sum's low bits then hold. */
constexpr float INTEGER_ROUNDER = 0x1.8p23F;
constexpr int FRACTION_BITS = 23;

/* sin(x), or sin(x + pi / 2). The three parts of pi have one sign, so that -0 stays -0. */
template <bool Cosine>
DEVICE float short_sine(float x) {
  constexpr float inverse_pi = (float)M_1_PI;
  const float shifted =
      Cosine ? fmaf(x, inverse_pi, 0.5F) + INTEGER_ROUNDER : fmaf(x, inverse_pi, INTEGER_ROUNDER);
  const float half_turns = shifted - INTEGER_ROUNDER - (Cosine ? 0.5F : 0);
  float r = fmaf(half_turns, -0x1.921FB4p1F, x);
  r = fmaf(half_turns, -0x1.4442Dp-23F, r);
  r = fmaf(half_turns, -0x1.846988p-47F, r);
  const float square = r * r;
  float p = 2.602103e-06F;
  p = fmaf(p, square, -0.000198080117F);
  p = fmaf(p, square, 0.00833304599F);
  p = fmaf(p, square, -0.166666582F);
  const uint32_t odd_sign = __float_as_uint(shifted) << 31;
  return __uint_as_float(__float_as_uint(r * fmaf(p, square, 1)) + odd_sign);
}

/* high + low, where low is under 2% of high. */
struct two_floats {
  float high, low;
};

/* log2(x) to about 30 bits, for a normal x > 0. With x = m 2^e and m near 1, it is e plus an odd
 * series in s = (m - 1) / (m + 1). */
DEVICE two_floats long_log2(float x) {
  constexpr uint32_t sign_and_exponent = 0xFF800000U;
  const uint32_t bits = __float_as_uint(x);
  const uint32_t scale = (bits - __float_as_uint((float)INVERSE_SQRT_2)) & sign_and_exponent;
  const float m = __uint_as_float(bits - scale);
  const float e = (float)((int32_t)scale >> FRACTION_BITS);
  const float inverse = reciprocal_f32(m + 1);
  const float s = __fmul_rn(m - 1, inverse);
  const float s_low = inverse * fmaf(-s, m - 1, fmaf(-2, s, m - 1));
  constexpr float slope = (float)(2 * LOG2_E);
  const float square = s * s;
  float p = 0.340225071F;
  p = fmaf(p, square, 0.411706001F);
  p = fmaf(p, square, 0.577082872F);
  p = fmaf(p, square, 0.961796701F);
  p = fmaf(p, square, (float)(2 * LOG2_E - slope));
  const float high = fmaf(s, slope, e);
  const float rounded_off = fmaf(s, slope, e - high);
  return {high, fmaf(s, p, fmaf(s_low, fmaf(3, p, slope), rounded_off))};
}

/* 2^(y x), if that is a normal float. */
DEVICE float exp2_of_product(float y, two_floats x) {
  const float shifted = fmaf(y, x.high, y * x.low) + INTEGER_ROUNDER;
  const float fraction = fmaf(y, x.low, fmaf(y, x.high, INTEGER_ROUNDER - shifted));
  float p = 0.000153533416F;
  p = fmaf(p, fraction, 0.00133989006F);
  p = fmaf(p, fraction, 0.00961843785F);
  p = fmaf(p, fraction, 0.0555033237F);
  p = fmaf(p, fraction, 0.240226477F);
  p = fmaf(p, fraction, 0.693147182F);
  p = fmaf(p, fraction, 1);
  return __uint_as_float(__float_as_uint(p) + (__float_as_uint(shifted) << FRACTION_BITS));
}

template <bool HalfResult>
DEVICE float short_power(float base, float exponent) {
  const float parity = fabsf(fmaf(-2, truncf(exponent / 2), exponent));
  float power;
  if constexpr (HalfResult) {
    power = exp2f(exponent * __log2f(fabsf(base)));
    power = parity == 1 ? copysignf(power, base) : power;
    power = parity != 0 && parity != 1 && base < 0 && base > -INFINITY ? NAN : power;
  } else {
    const float of_minus_one = parity == 0 ? 1 : parity == 1 ? -1 : NAN;
    const float of_zero = exponent < 0 ? INFINITY : 0;
    power = exp2_of_product(exponent, long_log2(fabsf(base)));
    power = base < 0 ? power * of_minus_one : power;
    power = base != 0 ? power : parity == 1 ? copysignf(of_zero, base) : of_zero;
  }
  power = exponent == 2 ? base * base : power;
  return exponent == 0 ? 1 : power;
}

/* Whether the base is zero, or it and the power are both normal floats. */
DEVICE bool power_is_ordinary(float base, float exponent) {
  constexpr float largest_exponent = 0x1p20F; /* up to which the estimate errs by under 1 */
  constexpr float largest_log = 124;
  float log;
  asm("lg2.approx.ftz.f32 %0, %1;" : "=f"(log) : "f"(fabsf(base)));
  return fabsf(exponent) <= largest_exponent && (fabsf(exponent * log) < largest_log || base == 0);
}

constexpr bool has_shortcut(map_function function, bool half_result) {
  return function == MAP_POW || (half_result && (function == MAP_SIN || function == MAP_COS));
}

/* Large angles need more digits of pi, and large exponents magnify the error of __log2f. */
template <map_function Function, bool HalfResult>
DEVICE bool shortcut_covers(float a, float b) {
  constexpr float largest_angle = 65536;
  constexpr float largest_exponent = 16;
  if (Function != MAP_POW)
    return fabsf(a) <= largest_angle;
  return HalfResult ? fabsf(b) <= largest_exponent : power_is_ordinary(a, b);
}

template <map_function Function, bool HalfResult>
DEVICE float shortcut(float a, float b) {
  return Function == MAP_POW ? short_power<HalfResult>(a, b) : short_sine<Function == MAP_COS>(a);
}

#endif
