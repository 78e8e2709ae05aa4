/* A case is an expression, and a description of the operands that it is tried on. */
#ifndef TESTS_OPS_CASES_H
#define TESTS_OPS_CASES_H

#include "gestalt.h"

enum { MOST_OPERANDS = 4, MOST_RESULTS = 3 };

typedef struct op_case {
  const char *operands, *text;
  /* Gives the first result, and may set the others. */
  gt_tensor (*run)(int id, const gt_tensor *in, gt_tensor *more);
  int id;
  const char *message; /* for a refusal: part of the error that it must raise */
} op_case;

/* cases.def and refusals.def. */
extern const op_case cases[], refusals[];
extern const int case_count, refusal_count;

/* A hash of the operands and the text, spaces aside. */
uint32_t case_key(const op_case *c);
/* Whether the expression calls gt_NAME. */
bool case_calls(const op_case *c, const char *name);
/* Whether it calls a sampler, whose numbers depend on the dtype and differ for local tensors. */
bool case_is_random(const op_case *c);
/* With GESTALT_TEST_CASE set, only the cases whose expression holds that text are chosen, and each
 * trial is printed before it starts. */
const char *case_focus(void);
bool case_is_chosen(const op_case *c);
/* A seed for the case's samples, so that it runs alone as it does among the others. It differs with
 * the number of ranks and with GESTALT_TEST_SEED. */
uint64_t case_seed(const op_case *c);

#endif
