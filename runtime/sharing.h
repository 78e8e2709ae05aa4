/* Which of the GPU's SMs a kernel must expect collectives to hold when it runs.
 *
 * The host is far ahead of the GPU, so it cannot look. It keeps, for each stream of collectives, an
 * estimate of the time that they still need, which the kernels launched since have run down. A
 * wrong estimate costs only speed. It follows from the program's calls, but may differ between
 * ranks, so it must not change the order of a deterministic kernel's sums. */
#ifndef RUNTIME_SHARING_H
#define RUNTIME_SHARING_H

#include "gestalt/types.h"

GT_BEGIN_DECLS

/* The background has what is started well ahead of its use. */
typedef enum lane { FOREGROUND, BACKGROUND, LANES } lane;

/* A collective has been queued that holds that many SMs for about that long. */
void sharing_add(lane which, int multiprocessors, double seconds);
/* Later kernels wait for all of the lane's collectives. */
void sharing_end(lane which);
/* For a kernel that is about to take `seconds`: how many of the GPU's `total` SMs to plan for. It
 * does not give up SMs for a collective that would delay it by less than their loss. */
int sharing_take(int total, double seconds);

GT_END_DECLS
#endif
