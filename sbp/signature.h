/* The solver: from a layout rule and the inputs' layouts to the layouts that the kernel runs in. */
#ifndef SBP_SIGNATURE_H
#define SBP_SIGNATURE_H

#include "sbp/rule.h"

typedef struct signature {
  gt_layout in[MOST_INPUTS], out[MOST_OUTPUTS];
  bool realigns;        /* the inputs' shards do not line up with the output's */
  unsigned routed_axes; /* a bit for each axis that splits both the keys and their owner */
} signature;

/* A pure function of its arguments, so every rank chooses alike. It cannot fail: at worst every
 * tensor is B. */
signature signature_choose(const layout_rule *rule, gt_placement placement);

#endif
