/* A case's operands: their values on the host, and their parts on any layout.
 *
 * "real[mk] index(k)[3]" describes two. In brackets is a character for each dimension: a digit, or
 * one of h, m, n and k, whose sizes depend on the size set. The kinds are
 *
 *   any, any+     of every dtype; with a +, positive
 *   real, real+   floats
 *   tied          floats from -2 to 2 that are whole, so with many ties and zeros
 *   fixed         positive floats that get no gradient
 *   bool, whole   bool, and i32 or i64
 *   index(k)      i32 or i64, below k
 *   label(k)      the same, with some ignored
 *
 * Every value, and every sum of a P tensor's parts, is exact in bf16. So all dtypes and layouts
 * start from the same numbers, and meet the same ties. */
#ifndef TESTS_OPS_OPERANDS_H
#define TESTS_OPS_OPERANDS_H

#include "tests/ops/cases.h"

enum { MOST_ELEMENTS = 1024 };

typedef struct host_tensor {
  gt_dtype dtype; /* GT_DTYPE_DEFAULT if it is absent */
  gt_shape shape;
  double values[MOST_ELEMENTS];
} host_tensor;

typedef enum size_set { USUAL, TWO_ROWS, ONES, NO_M, NO_N, NO_K, SIZE_SETS } size_set;

typedef struct variant {
  size_set sizes;
  gt_dtype first, rest; /* of the first operand whose dtype is free, and of the others */
  gt_dtype indices;
  gt_dtype autocast; /* GT_DTYPE_DEFAULT for none */
} variant;

#define PLAIN ((variant){USUAL, GT_F64, GT_F64, GT_I64, GT_DTYPE_DEFAULT})

typedef struct problem {
  const op_case *source;
  variant variant;
  int count;
  host_tensor operands[MOST_OPERANDS];
  unsigned differentiable, any_dtype; /* each has a bit for each operand */
  bool has_specials;
  bool never_partial; /* no operand is to be drawn as P */
} problem;

/* False if the case has no such variant: a kind excludes the dtype, an index has nothing to point
 * at, or the variant changes nothing that the case uses. */
bool problem_make(problem *p, const op_case *source, variant v);

/* Scatters infinities, NaNs and zeros among the floats of the first `count` operands. */
void problem_add_specials(problem *p, int count, int seed);

/* The same numbers, in f64 wherever the case allows it, and with no autocast. */
void problem_widen(problem *wide, const problem *p);

/* Fills in the weights that result number `result` has in the loss whose gradients are compared. */
void host_fill_weights(host_tensor *t, int result);

/* Makes the tensor without communication, and without the ops under test. Every rank gets a part of
 * its own along a P axis. A strided tensor is column-major, with gaps, at an odd address. */
gt_tensor host_place(const host_tensor *t, gt_layout layout, bool strided);
void host_read(host_tensor *to, gt_tensor from);

#endif
