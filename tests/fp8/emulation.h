/* FP8 from its definition, in f64, sharing no code with the library. */
#ifndef TESTS_FP8_EMULATION_H
#define TESTS_FP8_EMULATION_H

#include <stdbool.h>
#include <stdint.h>

typedef struct number_format {
  int fraction_bits, least_exponent; /* of a normal number */
  double largest;
} number_format;
extern const number_format BF16, E4M3, E5M2;

/* To nearest, with ties to even. It saturates. */
double round_to(double value, const number_format *format);
double value_of_byte(uint8_t byte, const number_format *format);

typedef struct matrix {
  const double *elements;
  int64_t lines, length, line_step, step;
} matrix;

static inline matrix transposed(matrix m) {
  return (matrix){m.elements, m.length, m.lines, m.step, m.line_step};
}

/* The product of each line of `a` with each of `b`, after rounding them to bf16 and then to their
 * formats. A `block` of 0 means one scale for each matrix. The caller frees the result. */
double *emulated_product(matrix a, const number_format *a_format, matrix b, int64_t block);

#endif
