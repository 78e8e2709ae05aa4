/* Elementary functions for inner loops, in f32 and f64. The f32 ones have no branches or calls, so
 * a CPU loop over them vectorises, and on a GPU they take one or two special-function instructions.
 * Their polynomials are minimax fits. The f64 ones are the C library's. */
#ifndef KERNELS_ELEMENTARY_H
#define KERNELS_ELEMENTARY_H

#include "runtime/portable.h"

#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#define INVERSE_SQRT_2 0.70710678118654752440
#define INVERSE_SQRT_2PI 0.39894228040143267794
#define LOG2_E 1.44269504088896340736

/* a b + c, in one instruction on a GPU. The maps are compiled with no contraction of their own, so
 * that a fused kernel rounds as the separate ones do. */
PORTABLE_INLINE float multiply_add_f32(float a, float b, float c) {
#ifdef __CUDA_ARCH__
  return fmaf(a, b, c);
#else
  return a * b + c;
#endif
}

/* Within 1 ulp on the CPU and 2 on a GPU. */
PORTABLE_INLINE float exp_f32(float x) {
#ifdef __CUDA_ARCH__
  return expf(x);
#else
  const float integer_rounder = 0x1.8p23F;
  const float ln2_high = 0.693359375F;
  const float ln2_low = -2.12194440e-4F;
  /* A product that underflows is slow on some CPUs, and masked scores are common. */
  bool vanishes = x < -104.0F;
  x = vanishes ? 0 : x;
  x = x > 89.0F ? 89.0F : x;
  float shifted = x * (float)LOG2_E + integer_rounder;
  float n = shifted - integer_rounder;
  float r = x - n * ln2_high - n * ln2_low;
  float p = 0.00138145743F;
  p = p * r + 0.00836873986F;
  p = p * r + 0.041668389F;
  p = p * r + 0.166665211F;
  p = p * r + 0.49999994F;
  p = p * (r * r) + r + 1;
  /* The low bits of `shifted` hold n. 2^n is applied in two halves, so each is a normal float. */
  uint32_t bits = 0;
  memcpy(&bits, &shifted, sizeof bits);
  uint32_t low_bits = ((bits >> 1) + 127U) << 23;
  uint32_t high_bits = (bits - (bits >> 1) + 127U) << 23;
  float low = 0;
  float high = 0;
  memcpy(&low, &low_bits, sizeof low);
  memcpy(&high, &high_bits, sizeof high);
  return vanishes ? 0 : p * low * high;
#endif
}

/* On a GPU its relative error is about 2 + |x| ulps, and a subnormal result is 0. */
PORTABLE_INLINE float fast_exp_f32(float x) {
#ifdef __CUDA_ARCH__
  float result;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(x * (float)LOG2_E));
  return result;
#else
  return exp_f32(x);
#endif
}

/* Within 1 ulp. On a GPU a subnormal argument or result is 0. */
PORTABLE_INLINE float reciprocal_f32(float x) {
#ifdef __CUDA_ARCH__
  float result;
  asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(x));
  return result;
#else
  return 1 / x;
#endif
}

/* a / b. On a GPU a zero, of which activations and gradients have many, would take division's slow
 * path, so a small number stands in for it. */
PORTABLE_INLINE float quotient_f32(float a, float b) {
#ifdef __CUDA_ARCH__
  const float never_overflows = 0x1p-24F;
  return (a == 0 ? never_overflows : a) / b * (a == 0 ? a : 1);
#else
  return a / b;
#endif
}

PORTABLE_INLINE float tanh_f32(float x) {
  float square = x * x;
  float p = -0.00571696507F;
  p = multiply_add_f32(p, square, 0.0206505191F);
  p = multiply_add_f32(p, square, -0.0537434779F);
  p = multiply_add_f32(p, square, 0.133314908F);
  p = multiply_add_f32(p, square, -0.333332837F);
  float size = fabsf(x);
  float near_zero = multiply_add_f32(p * square, size, size);
  float elsewhere = multiply_add_f32(-2, reciprocal_f32(fast_exp_f32(2 * size) + 1), 1);
  return copysignf(size < 0.625F ? near_zero : elsewhere, x);
}

/* exp(-x^2 / 2) */
PORTABLE_INLINE float gaussian_f32(float x) {
  return fast_exp_f32(-0.5F * x * x);
}

/* The standard normal distribution function. The tail over the Gaussian is smooth in t. */
PORTABLE_INLINE float normal_cdf_f32(float x) {
  float t = reciprocal_f32(multiply_add_f32(0.25F, fabsf(x), 1));
  float p = -0.0922285542F;
  p = multiply_add_f32(p, t, 0.344746411F);
  p = multiply_add_f32(p, t, -0.27335F);
  p = multiply_add_f32(p, t, 0.287835151F);
  p = multiply_add_f32(p, t, 0.0209931601F);
  p = multiply_add_f32(p, t, 0.113316983F);
  p = multiply_add_f32(p, t, 0.0986868665F);
  float tail = p * t * gaussian_f32(x);
  return x < 0 ? tail : 1 - tail;
}

PORTABLE_INLINE double multiply_add_f64(double a, double b, double c) {
  return a * b + c;
}

PORTABLE_INLINE double exp_f64(double x) {
  return exp(x);
}

PORTABLE_INLINE double fast_exp_f64(double x) {
  return exp(x);
}

PORTABLE_INLINE double reciprocal_f64(double x) {
  return 1 / x;
}

PORTABLE_INLINE double quotient_f64(double a, double b) {
  return a / b;
}

PORTABLE_INLINE double tanh_f64(double x) {
  return tanh(x);
}

PORTABLE_INLINE double gaussian_f64(double x) {
  return exp(-0.5 * x * x);
}

PORTABLE_INLINE double normal_cdf_f64(double x) {
  return 0.5 * erfc(-x * INVERSE_SQRT_2);
}

#endif
