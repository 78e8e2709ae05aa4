/* The sizes of a fused program, and how a GPU's thread may move an access's vector. */
#ifndef KERNELS_FUSED_LIMITS_H
#define KERNELS_FUSED_LIMITS_H

enum {
  FUSED_MOST_DIMS = 8,
  FUSED_MOST_INSTRUCTIONS = 64,
  FUSED_MOST_ACCESSES = 20,
  FUSED_MOST_TESTS = 8,
  FUSED_MOST_CONSTANTS = 16,
  FUSED_LONGEST_ROW = 16384,
  FUSED_MOST_COLUMNS = 12288, /* over all of a program's column sums */
  FUSED_NONE = -1,
};

typedef enum fused_motion {
  MOVE_WHOLE,    /* its elements are neighbours, and it is aligned */
  MOVE_APART,    /* one element at a time */
  MOVE_REPEATED, /* one element stands for the vector */
  MOVE_FOR_ROW,  /* one element stands for the row */
} fused_motion;

#endif
