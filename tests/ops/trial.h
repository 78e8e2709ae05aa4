/* A trial runs one problem, forward and backward, on one choice of layouts. */
#ifndef TESTS_OPS_TRIAL_H
#define TESTS_OPS_TRIAL_H

#include "runtime/shape.h"
#include "tests/ops/operands.h"

typedef struct setting {
  gt_layout layouts[MOST_OPERANDS];
  /* Each has a bit for each operand. A frozen one needs no gradient, and an activation is the
   * result of a recorded op. A parameter that is `gathered` has its last split from ZeRO 3. */
  unsigned strided, frozen, parameters, gathered, activations;
  bool accumulates; /* backward runs twice, and the gradients are halved */
  bool recomputes;  /* it runs under gt_recompute, so it must have one result */
  uint64_t seed;    /* chooses the layout of the gradient that backward starts from */
} setting;

typedef struct outcome {
  label error; /* empty if the op took its operands */
  label flaw;  /* empty unless something went wrong that the values do not show */
  host_tensor results[MOST_RESULTS];
  host_tensor gradients[MOST_OPERANDS]; /* zeros where none arrived */
} outcome;

/* B for every operand, on rank 0 alone. */
setting setting_one_rank(gt_device device);
/* Draws the layouts and the rest from the tests' random stream. */
setting setting_draw(const problem *p, gt_placement placement);
/* From 0: B, S(0), S(1) and so on, and last P unless the tensor is bool. */
int sbp_choices(const gt_shape *shape, gt_dtype dtype);
gt_sbp sbp_choice(const gt_shape *shape, int choice);
/* A layout for `t` on `placement`, as a function of the seed. */
gt_layout layout_from_seed(gt_tensor t, gt_placement placement, uint64_t seed);
/* A mesh of 1 to 4 axes, from some of the ranks in any order, as a function of the seed. */
gt_placement placement_from_seed(gt_device device, uint64_t seed);

void trial_run(const problem *p, const setting *s, outcome *result);
void trial_print(const problem *p, const setting *s, const char *remark);

#endif
