/* Comparing the outcomes of trials. */
#ifndef TESTS_OPS_COMPARE_H
#define TESTS_OPS_COMPARE_H

#include "tests/ops/trial.h"

/* Says how `got` differs from `wanted`, or gives an empty label. The tolerance is that of the
 * coarsest float in `p` and `got`. Gradients that `got` was not asked for are passed over. */
label values_difference(const problem *p, const outcome *got, const outcome *wanted);
/* The same, and the dtypes too. */
label outcome_difference(const problem *p, const outcome *got, const outcome *wanted);

/* With a result's number as the stream, its term of the loss whose gradients a trial takes. */
double weighted_sum(const host_tensor *t, int stream);

#endif
