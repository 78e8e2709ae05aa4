/* Checks a case against the law: on any layout it gives what it gives on one rank of the CPU.
 * Every function here is collective, and every rank reaches the same verdict. */
#ifndef TESTS_OPS_LAW_H
#define TESTS_OPS_LAW_H

#include "tests/ops/trial.h"

typedef struct tally {
  int trials;
  int refused;  /* of those, the ones that one rank refuses too */
  int failures; /* problems that failed on some layout */
  bool quiet;   /* failures are expected, so they are not printed */
} tally;

/* Every combination of the operands' SBPs, on one axis of all the ranks. */
void law_check_every_layout(const problem *p, tally *counts);
/* Random layouts on one placement. */
void law_check_sample(const problem *p, gt_placement placement, int trials, tally *counts);

/* The case with these sizes, and with random dtypes and autocast. False if it has no such sizes. */
bool problem_draw(problem *p, const op_case *source, size_set sizes);

/* Prints the counts, and fails the test if anything failed or nothing ran. */
void tally_report(const tally *counts, const char *what);

#endif
