/* Numbering the program's random draws. Every rank counts every global draw. Local tensors have a
 * stream of their own, so that a draw on one rank cannot put the ranks out of step. */
#ifndef ENGINE_RANDOM_H
#define ENGINE_RANDOM_H

#include "gestalt/placement.h"
#include "kernels/philox.h"

enum { STREAM_GLOBAL, STREAM_LOCAL, RANDOM_STREAMS };

/* Each has the form that random_key's `replay` points to. */
typedef struct random_streams {
  struct {
    uint64_t seed, draws;
  } stream[RANDOM_STREAMS];
  uint64_t skipped; /* after each global draw: the numbers that other micro-batches take */
} random_streams;
extern random_streams random_state;

random_key random_next_key(gt_placement placement);

/* From now on, keys count from a copy of random_state on the device, which a graph's replay
 * updates. NULL ends that. */
void random_use_replay_state(const random_streams *on_device);

#endif
