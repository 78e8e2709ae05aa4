#include "tests/ops/cases.h"

#include "tests/support/testing.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The words that the tables use for what is not a plain call. pytorch.py has them too. */
#define LIST(...) ((int64_t[]){__VA_ARGS__})
#define TENSORS(...) ((gt_tensor[]){__VA_ARGS__})
#define MORE more                        /* where an op puts its further results */
#define THIRD (more + 1)                 /* where it puts the second of those */
#define KEEP(t) (more[0] = (t))          /* makes a tensor the second result */
#define UPDATED(t) (more[0] = (t), more) /* the same, for a handle that the op replaces */
#define PAIR(height, width)                                                                        \
  { height, width }
#define LAYER(...) ((gt_batch_norm_layer){__VA_ARGS__})
#define KEEP_TOO(t) (more[1] = (t)) /* makes a tensor the third result */
#define DONE(call) ((void)(call), GT_NONE)
#define ON_ALL(sbp) GT_ON(gt_layout_of(a).placement, sbp) /* only in refusals */

#define CASE(operands, expression)                                                                 \
  if (line == __LINE__)                                                                            \
    return expression;
#define REFUSAL(operands, expression, message) CASE(operands, expression)

static gt_tensor run_case(int line, const gt_tensor *in, gt_tensor *more) {
  gt_tensor a = in[0];
  gt_tensor b = in[1];
  gt_tensor c = in[2];
  gt_tensor d = in[3];
#include "tests/ops/cases.def"
  return GT_NONE;
}

static gt_tensor run_refusal(int line, const gt_tensor *in, gt_tensor *more) {
  gt_tensor a = in[0];
  gt_tensor b = in[1];
  gt_tensor c = in[2];
#include "tests/ops/refusals.def"
  return GT_NONE;
}

#undef CASE
#undef REFUSAL
#define CASE(operands, expression) {operands, #expression, run_case, __LINE__, NULL},
#define REFUSAL(operands, expression, message)                                                     \
  {operands, #expression, run_refusal, __LINE__, message},

const op_case cases[] = {
#include "tests/ops/cases.def"
};
const op_case refusals[] = {
#include "tests/ops/refusals.def"
};
const int case_count = COUNT_OF(cases);
const int refusal_count = COUNT_OF(refusals);

/* FNV-1a. */
static uint32_t hash_text(uint32_t hash, const char *text) {
  for (; *text; text++)
    if (*text != ' ')
      hash = (hash ^ (unsigned char)*text) * 16777619U;
  return hash;
}

uint32_t case_key(const op_case *c) {
  return hash_text(hash_text(2166136261U, c->operands), c->text);
}

bool case_calls(const op_case *c, const char *name) {
  char call[64];
  snprintf(call, sizeof call, "gt_%s(", name);
  return strstr(c->text, call) != NULL;
}

bool case_is_random(const op_case *c) {
  static const char *const SAMPLERS[] = {"rand",        "randn",     "randint",
                                         "randperm",    "bernoulli", "multinomial",
                                         "exponential", "geometric", "cauchy"};
  for (int i = 0; i < COUNT_OF(SAMPLERS); i++)
    if (case_calls(c, SAMPLERS[i]))
      return true;
  return false;
}

const char *case_focus(void) {
  return getenv("GESTALT_TEST_CASE");
}

bool case_is_chosen(const op_case *c) {
  return !case_focus() || strstr(c->text, case_focus());
}

uint64_t case_seed(const op_case *c) {
  const char *extra = getenv("GESTALT_TEST_SEED");
  return (uint64_t)hash_text(case_key(c), extra ? extra : "") << 8 | (uint64_t)gt_world_size();
}
