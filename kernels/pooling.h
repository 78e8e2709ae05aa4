/* Pooling of channels-last floats [N, C, H, W]. Both kernels are deterministic. */
#ifndef KERNELS_POOLING_H
#define KERNELS_POOLING_H

#include "kernels/kernels.h"
#include "runtime/fault.h"

GT_BEGIN_DECLS

/* No size along an axis is larger, so the geometry fits an int. */
enum { LONGEST_POOL_AXIS = 1 << 28 };

/* The windows along the height or the width. A `size` of 0 means adaptive windows. */
typedef struct pool_axis {
  int in, out;
  int size, stride, padding, dilation;
  int counts_padding; /* in an average's divisor */
} pool_axis;

/* Its elements are start + k * dilation, for k in [first, end). Those of other k are padding. */
typedef struct pool_window {
  int start, first, end, divisor;
} pool_window;

typedef struct pool_range {
  int first, end;
} pool_range;

PORTABLE int pool_least(int a, int b) {
  return a < b ? a : b;
}

/* The steps that it takes to cover a distance, which may be 0 or less. */
PORTABLE int pool_steps(int distance, int step) {
  if (distance <= 0)
    return 0;
  return step == 1 ? distance : (distance + step - 1) / step;
}

/* Piece `at` of `length`, cut into `pieces` that overlap where a cut falls within an element. */
PORTABLE pool_range pool_piece(int at, int length, int pieces) {
  pool_range piece = {(int)((int64_t)at * length / pieces),
                      (int)(((int64_t)(at + 1) * length + pieces - 1) / pieces)};
  return piece;
}

PORTABLE pool_window pool_window_at(const pool_axis *axis, int out) {
  if (!axis->size) {
    pool_range piece = pool_piece(out, axis->in, axis->out);
    pool_window adaptive = {piece.first, 0, piece.end - piece.first, piece.end - piece.first};
    return adaptive;
  }
  int start = out * axis->stride - axis->padding;
  int first = pool_steps(-start, axis->dilation);
  int end = pool_least(pool_steps(axis->in - start, axis->dilation), axis->size);
  int padded = pool_least(axis->in + axis->padding - start, axis->size);
  pool_window window = {start, first, end, axis->counts_padding ? padded : end - first};
  return window;
}

/* The windows that reach over an input position. A dilated one may step over it. */
PORTABLE pool_range pool_windows_over(const pool_axis *axis, int in) {
  if (!axis->size)
    return pool_piece(in, axis->out, axis->in);
  int padded = in + axis->padding;
  pool_range windows = {pool_steps(padded - (axis->size - 1) * axis->dilation, axis->stride),
                        pool_least(padded / axis->stride + 1, axis->out)};
  return windows;
}

/* Where a maximum lies in its window: its row times the window's width, plus its column. */
typedef struct pool_args {
  const array *out, *in;
  const array *places; /* optional, for a maximum: u8 or i32, like `out` */
  pool_axis rows, columns;
  bool maximum; /* otherwise the average */
} pool_args;

typedef struct pool_backward_args {
  const array *din, *dout;
  const array *places; /* for a maximum */
  pool_axis rows, columns;
} pool_backward_args;

#define EACH_POOLING_KERNEL(X) X(pool) X(pool_backward)
EACH_POOLING_KERNEL(DECLARE_KERNEL)

GT_END_DECLS
#endif
