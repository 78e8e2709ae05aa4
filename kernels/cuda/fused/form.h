/* The form of a fused program: all that its CUDA kernel is compiled for. It has no sizes, so one
 * kernel serves every shape whose strides are alike. */
#ifndef KERNELS_CUDA_FUSED_FORM_H
#define KERNELS_CUDA_FUSED_FORM_H

#include "kernels/fused.h"

GT_BEGIN_DECLS

/* Its first form_bytes are a key. */
typedef struct fused_form {
  int16_t width, count; /* a thread takes `count` vectors of `width` elements */
  int16_t dims, row_dims, most_threads;
  int16_t test_count, instruction_count;
  int16_t parents[FUSED_MOST_TESTS];
  int8_t motions[FUSED_MOST_ACCESSES];   /* each a fused_motion */
  int8_t literals[FUSED_MOST_CONSTANTS]; /* 1 or 2 if the constant is that, and otherwise 0 */
  fused_instruction instructions[FUSED_MOST_INSTRUCTIONS];
} fused_form;

static inline size_t form_bytes(const fused_form *form) {
  return offsetof(fused_form, instructions) +
         (size_t)form->instruction_count * sizeof(fused_instruction);
}

/* Also sets the threads along a block's x. False if the program needs offsets of over 31 bits. */
bool form_of(fused_form *form, int *threads, const fused_args *args);
int form_column_sums(const fused_form *form);

/* The text of a kernel named `fused`, to follow tile.cuh. The caller frees it. */
char *form_source(const fused_form *form);

GT_END_DECLS
#endif
