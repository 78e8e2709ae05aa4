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
  /* While the global seed is still this rank's own: which call of gt_manual_seed gave it. The first
   * global draw fetches rank 0's seed, and makes this 0. */
  uint64_t unshared;
} random_streams;
extern random_streams random_state;

/* Collective if the seed is unshared. */
void random_share_seed(void);
/* Collective for the first global draw after gt_manual_seed. */
random_key random_next_key(gt_placement placement);

/* From now on, keys take their seed from streams on the device, and add those streams' `draws` to
 * their own. A graph updates these for each replay. NULL ends that. */
void random_use_replay_state(const random_streams *on_device);

#endif
