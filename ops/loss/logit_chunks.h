/* The kernels of a linear layer and its cross entropy, run on a few rows at a time. */
#ifndef OPS_LOSS_LOGIT_CHUNKS_H
#define OPS_LOSS_LOGIT_CHUNKS_H

#include "ops/common.h"

/* The inputs of every op that uses these. The last two are for a gradient over split classes. */
enum { X, WEIGHT, BIAS, LABELS, CLASS_WEIGHTS, MERGED, ROW_GRADIENT };

typedef struct projection {
  int32_t needs[BIAS + 1]; /* whether each has a gradient */
  int32_t padding;
  int64_t ignored_label; /* the plan does not depend on it or the rest */
  double smoothing;
} projection;

/* With a `summaries` array, writes each row's summary to it (kernels/loss.h). Writes those of
 * gradients[X], [WEIGHT] and [BIAS] that are not NULL: from the op's last two inputs if it has
 * them, and otherwise for the sum of the losses. */
void project_in_chunks(const op_run *run, const array *summaries, const array *const *gradients);

#endif
