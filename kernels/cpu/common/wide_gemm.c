/* A block of b is packed to stay in the second-level cache, and a few rows of a in the first. */
#include "kernels/cpu/common/wide_gemm.h"

#ifdef __x86_64__

#include "runtime/shape.h"

#include <cblas.h>
#include <immintrin.h>
#include <stdalign.h>
#include <string.h>

#define WIDE __attribute__((target("avx512f")))
#define WIDE_INLINE static inline __attribute__((always_inline, target("avx512f")))

enum { LANES = 16, ROWS = 12, COLUMNS = 2 * LANES, DEPTH = 256, BLOCK_COLUMNS = 256 };

WIDE_INLINE __mmask16 first_lanes(int64_t count) {
  return (__mmask16)((1U << max64(min64(count, LANES), 0)) - 1);
}

/* Loads a corner of a matrix, with zeros past its `lines` and `length`. */
WIDE_INLINE void load_square(__m512 *square, const float *from, int64_t leading, int64_t lines,
                             int64_t length) {
#pragma GCC unroll 16
  for (int i = 0; i < LANES; i++)
    square[i] = i < lines ? _mm512_maskz_loadu_ps(first_lanes(length), from + i * leading)
                          : _mm512_setzero_ps();
}

/* Interleaving the two halves four times transposes it. */
WIDE_INLINE void transpose_square(__m512 *square) {
  const __m512i low = _mm512_setr_epi32(0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
  const __m512i high = _mm512_add_epi32(low, _mm512_set1_epi32(LANES / 2));
#pragma GCC unroll 4
  for (int round = 0; round < 4; round++) {
    __m512 mixed[LANES];
#pragma GCC unroll 16
    for (int i = 0; i < LANES; i++)
      mixed[i] = _mm512_permutex2var_ps(square[i / 2], i % 2 ? high : low, square[(i + LANES) / 2]);
#pragma GCC unroll 16
    for (int i = 0; i < LANES; i++)
      square[i] = mixed[i];
  }
}

static const float *element(const gemm_factor *f, int64_t row, int64_t column) {
  return f->data + (f->transposed ? column * f->leading + row : row * f->leading + column);
}

/* The block becomes panels of [DEPTH, COLUMNS]. */
WIDE static void pack_b(float *to, const gemm_factor *b, int64_t first, int64_t column,
                        int64_t depth, int64_t columns) {
  for (int64_t k = 0; k < depth; k += LANES) {
    for (int64_t j = 0; j < ceil_div(columns, COLUMNS) * COLUMNS; j += LANES) {
      __m512 square[LANES];
      const float *from = element(b, first + k, column + min64(j, columns - 1));
      load_square(square, from, b->leading, b->transposed ? columns - j : depth - k,
                  b->transposed ? depth - k : columns - j);
      if (b->transposed)
        transpose_square(square);
      float *panel = to + j / COLUMNS * DEPTH * COLUMNS + j % COLUMNS;
#pragma GCC unroll 16
      for (int i = 0; i < LANES; i++)
        _mm512_store_ps(panel + (k + i) * COLUMNS, square[i]);
    }
  }
}

/* The rows become [DEPTH, LANES]. */
WIDE static void pack_a(float *to, const gemm_factor *a, int64_t row, int64_t first, int64_t rows,
                        int64_t depth) {
  for (int64_t k = 0; k < depth; k += LANES) {
    __m512 square[LANES];
    load_square(square, element(a, row, first + k), a->leading, a->transposed ? depth - k : rows,
                a->transposed ? rows : depth - k);
    if (!a->transposed)
      transpose_square(square);
#pragma GCC unroll 16
    for (int i = 0; i < LANES; i++)
      _mm512_store_ps(to + (k + i) * LANES, square[i]);
  }
}

WIDE static void multiply_panel(float *c, int64_t leading, const float *a, const float *b,
                                int64_t rows, int64_t columns, int64_t depth, bool add) {
  __m512 sums[ROWS][2];
#pragma GCC unroll 12
  for (int i = 0; i < ROWS; i++) {
    sums[i][0] = sums[i][1] = _mm512_setzero_ps();
    if (i < rows) {
      __builtin_prefetch(c + i * leading, 1);
      __builtin_prefetch(c + i * leading + min64(LANES, columns - 1), 1);
    }
  }
  for (int64_t k = 0; k < depth; k++) {
    const __m512 left = _mm512_load_ps(b + k * COLUMNS);
    const __m512 right = _mm512_load_ps(b + k * COLUMNS + LANES);
#pragma GCC unroll 12
    for (int i = 0; i < ROWS; i++) {
      const __m512 factor = _mm512_set1_ps(a[k * LANES + i]);
      sums[i][0] = _mm512_fmadd_ps(factor, left, sums[i][0]);
      sums[i][1] = _mm512_fmadd_ps(factor, right, sums[i][1]);
    }
  }
#pragma GCC unroll 24
  for (int at = 0; at < 2 * ROWS; at++) {
    if (at / 2 >= rows || at % 2 * LANES >= columns)
      continue;
    const __mmask16 mask = first_lanes(columns - at % 2 * LANES);
    float *to = c + at / 2 * leading + at % 2 * LANES;
    const __m512 before = _mm512_maskz_loadu_ps(add ? mask : 0, to);
    _mm512_mask_storeu_ps(to, mask, _mm512_add_ps(sums[at / 2][at % 2], before));
  }
}

static bool blas_is_narrower(void) {
  return __builtin_cpu_supports("avx512f") &&
         !strstr("SkylakeX Cooperlake SapphireRapids", openblas_get_corename());
}

bool wide_gemm(const gemm_problem *problem) {
  const gemm_problem p = *problem;
  if (p.m < ROWS || p.n < COLUMNS || !blas_is_narrower())
    return false;
  alignas(64) float a[DEPTH * LANES];
  alignas(64) float b[DEPTH * BLOCK_COLUMNS];
  for (int64_t column = 0; column < p.n; column += BLOCK_COLUMNS) {
    const int64_t columns = min64(BLOCK_COLUMNS, p.n - column);
    for (int64_t first = 0; first < p.k; first += DEPTH) {
      const int64_t depth = min64(DEPTH, p.k - first);
      pack_b(b, &p.b, first, column, depth, columns);
      for (int64_t row = 0; row < p.m; row += ROWS) {
        const int64_t rows = min64(ROWS, p.m - row);
        pack_a(a, &p.a, row, first, rows, depth);
        for (int64_t j = 0; j < columns; j += COLUMNS)
          multiply_panel(p.c + row * p.c_leading + column + j, p.c_leading, a, b + j * DEPTH, rows,
                         columns - j, depth, p.add || first > 0);
      }
    }
  }
  return true;
}

#else

bool wide_gemm(const gemm_problem *problem) {
  (void)problem;
  return false;
}

#endif
