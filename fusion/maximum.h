/* A generated kernel can find the largest magnitude of a result as it stores it, which saves FP8 a
 * pass over memory. A maximum has the same bits however it is found. */
#ifndef FUSION_MAXIMUM_H
#define FUSION_MAXIMUM_H

#include "fusion/program.h"

/* Runs the plan's kernel, as kernel_fused does. Each result whose recipe `is_measured` is then left
 * with its `maximum`, if the program had room for that. */
bool run_fused_measuring(fused_plan *plan);

#endif
