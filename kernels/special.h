/* The special functions that the C library lacks, for both back ends. They are computed in f64,
 * whatever the dtype, since none is used where speed matters. */
#ifndef KERNELS_SPECIAL_H
#define KERNELS_SPECIAL_H

#include "kernels/elementary.h"

#define HALF_TURN 3.14159265358979323846
#define LN_2 0.69314718055994530942
#define LN_10 2.30258509299404568402
#define ERF_SLOPE 1.12837916709551257390 /* at 0 */

/* sin(pi x) / (pi x) */
PORTABLE_CALL double normalised_sinc(double x) {
  return x == 0 ? 1 : sin(HALF_TURN * x) / (HALF_TURN * x);
}

/* Near 0 the difference cancels, and two terms of the series take its place. */
PORTABLE_CALL double normalised_sinc_slope(double x) {
  double angle = HALF_TURN * x;
  if (fabs(angle) < 0x1p-8)
    return HALF_TURN * angle * (angle * angle / 30 - 1.0 / 3);
  return (cos(angle) - sin(angle) / angle) / x;
}

/* For |x| <= 1/2, by Newton's method from the tangent at 0. */
PORTABLE_CALL double central_inverse_erf(double x) {
  double y = x / ERF_SLOPE;
  for (int step = 0; step < 4; step++)
    y -= (erf(y) - x) * exp(y * y) / ERF_SLOPE;
  return y;
}

/* In the tails, by Newton's method on log(erfc(y)), which is concave and close to -y^2. */
PORTABLE_CALL double inverse_erfc(double q) {
  double tail = q < 1 ? q : 2 - q;
  if (tail >= 0.5)
    return central_inverse_erf(1 - q);
  if (!(tail > 0))
    return tail == 0 ? (1 - q) * (double)INFINITY : (double)NAN;
  double depth = -log(tail);
  double y = sqrt(depth - log(1 + 2 * depth) / 2);
  for (int step = 0; step < 4; step++) {
    double reached = log(erfc(y));
    y += (reached + depth) * exp(reached + y * y) / ERF_SLOPE;
  }
  return q < 1 ? y : -y;
}

PORTABLE_CALL double inverse_erf(double x) {
  return fabs(x) <= 0.5 ? central_inverse_erf(x) : copysign(inverse_erfc(1 - fabs(x)), x);
}

/* Both of these reflect a negative x, step it up to this, and there use their asymptotic series. */
#define GAMMA_SERIES_FROM 16

PORTABLE_CALL double digamma(double x) {
  double sum = 0;
  if (x < 0) {
    double fraction = x - rint(x);
    sum = fraction == 0 ? (double)NAN : -HALF_TURN / tan(HALF_TURN * fraction);
    x = 1 - x;
  }
  while (x < GAMMA_SERIES_FROM) {
    sum -= 1 / x;
    x += 1;
  }
  double t = 1 / (x * x);
  double series = t * (1.0 / 12 - t * (1.0 / 120 - t * (1.0 / 252 - t * (1.0 / 240 - t / 132))));
  return sum + (log(x) - 0.5 / x - series);
}

PORTABLE_CALL double trigamma(double x) {
  bool reflects = x < 0;
  double pole = reflects ? HALF_TURN / sin(HALF_TURN * (x - rint(x))) : 0;
  double sum = 0;
  x = reflects ? 1 - x : x;
  while (x < GAMMA_SERIES_FROM) {
    sum += 1 / (x * x);
    x += 1;
  }
  double t = 1 / (x * x);
  double series = t * (1.0 / 6 - t * (1.0 / 30 - t * (1.0 / 42 - t * (1.0 / 30 - t * 5 / 66))));
  sum += (1 + 0.5 / x + series) / x;
  return reflects ? pole * pole - sum : sum;
}

#endif
