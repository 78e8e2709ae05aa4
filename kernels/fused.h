/* A fused kernel: a short program that is run for each element of one space of indices.
 *
 * Each instruction gives one value, rounded to its dtype as if it had been stored. So a program
 * with no sums gives the same bits as the maps and copies that it was made from. In a program with
 * sums, the last `row_dims` dimensions make a row, and the order of summing is its own. */
#ifndef KERNELS_FUSED_H
#define KERNELS_FUSED_H

#include "kernels/fused_limits.h"
#include "kernels/map.h"

GT_BEGIN_DECLS

/* offset + the sum of step[d] * index[d]. No step is negative. */
typedef struct affine {
  int64_t offset, step[GT_MAX_DIMS];
} affine;

typedef enum fused_kind {
  FUSED_LOAD,       /* access `slot`, or 0 where test `guard` fails */
  FUSED_CONSTANT,   /* constant `slot` */
  FUSED_MAP,        /* `function` of the inputs, as map_args describes */
  FUSED_CHOOSE,     /* input 0 where test `slot` holds, and input 1 elsewhere */
  FUSED_ROW_SUM,    /* input 0 summed over the row, and divided by constant `slot` */
  FUSED_COLUMN_SUM, /* writes input 0, summed over the rows in f32, to the dense access `slot` */
  FUSED_STORE,      /* writes input 0 to access `slot`: once for each row, if it is a row's sum */
  FUSED_MAXIMUM,    /* raises the f32 at access `slot` to input 0's magnitude; a NaN wins */
} fused_kind;

/* It has no padding, so that a list of them can be a key. Inputs are earlier instructions. */
typedef struct fused_instruction {
  int16_t kind, dtype, compute, function, in[MAP_MOST_OPERANDS], slot, guard;
} fused_instruction;

typedef struct fused_access {
  void *data;
  affine element;
} fused_access;

/* Holds where 0 <= position < length, and the test `parent` holds too. */
typedef struct fused_test {
  affine position;
  int64_t length;
  int parent;
} fused_test;

/* A store may be to the very elements that a load has read, but to no others that are loaded. */
typedef struct fused_args {
  gt_shape space; /* of one dimension at least, and not empty */
  int row_dims;   /* 0 if there are no sums */
  int instruction_count, access_count, test_count, constant_count;
  fused_instruction instructions[FUSED_MOST_INSTRUCTIONS];
  fused_access accesses[FUSED_MOST_ACCESSES];
  fused_test tests[FUSED_MOST_TESTS];
  map_operand constants[FUSED_MOST_CONSTANTS];
} fused_args;

static inline int64_t fused_row_length(const fused_args *args) {
  return shape_span(&args->space, args->space.ndim - args->row_dims, args->space.ndim);
}

/* For tests. */
typedef struct fused_record {
  bool wait;                           /* for a GPU's kernels to be compiled */
  int forms, compiled, loaded, failed; /* of those */
  int64_t launches;                    /* on either device */
} fused_record;
extern fused_record fused_kernels;

/* Gives false, having done nothing, if there is no kernel for the program now. On a GPU, that
 * starts to compile one in the background. A failure raises an error and gives true. */
bool kernel_fused(gt_device device, const fused_args *args);
void cpu_fused(const fused_args *args);
bool cuda_fused(const fused_args *args);

GT_END_DECLS
#endif
