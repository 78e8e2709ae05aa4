#include "tests/fp8/emulation.h"

#include <math.h>
#include <stdlib.h>

const number_format BF16 = {7, -126, 0x1.FEp127}, E4M3 = {3, -6, 448}, E5M2 = {2, -14, 57344};

double round_to(double value, const number_format *format) {
  const int exponent = (int)fmax(logb(value), format->least_exponent);
  const double step = ldexp(1, exponent - format->fraction_bits);
  return copysign(fmin(fabs(nearbyint(value / step) * step), format->largest), value);
}

double value_of_byte(uint8_t byte, const number_format *format) {
  const int steps = 1 << format->fraction_bits;
  const int field = byte % 128 / steps;
  const int fraction = byte % steps;
  const double magnitude =
      ldexp(field ? steps + fraction : fraction,
            format->least_exponent + (field ? field - 1 : 0) - format->fraction_bits);
  return byte >= 128 ? -magnitude : magnitude;
}

static void round_together(double *values, int64_t count, const number_format *format) {
  double largest = 0;
  for (int64_t i = 0; i < count; i++)
    largest = fmax(largest, fabs(values[i]));
  const float multiplier = (float)format->largest / (float)largest;
  for (int64_t i = 0; largest > 0 && i < count; i++)
    values[i] = round_to((float)values[i] * multiplier, format) * largest / format->largest;
}

static double *rounded(matrix m, const number_format *format, int64_t block) {
  double *values = calloc((size_t)(m.lines * m.length) + 1, sizeof *values);
  for (int64_t line = 0; line < m.lines; line++) {
    double *own = values + line * m.length;
    for (int64_t i = 0; i < m.length; i++)
      own[i] = round_to(m.elements[line * m.line_step + i * m.step], &BF16);
    for (int64_t i = 0; block && i < m.length; i += block)
      round_together(own + i, m.length - i < block ? m.length - i : block, format);
  }
  if (!block)
    round_together(values, m.lines * m.length, format);
  return values;
}

double *emulated_product(matrix a, const number_format *a_format, matrix b, int64_t block) {
  double *left = rounded(a, a_format, block);
  double *right = rounded(b, &E4M3, block);
  double *sums = calloc((size_t)(a.lines * b.lines) + 1, sizeof *sums);
  for (int64_t i = 0; i < a.lines * b.lines; i++)
    for (int64_t k = 0; k < a.length; k++)
      sums[i] += left[i / b.lines * a.length + k] * right[i % b.lines * a.length + k];
  free(left);
  free(right);
  return sums;
}
