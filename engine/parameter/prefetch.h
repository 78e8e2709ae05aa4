/* Gathering the parameters that are stored in shards, ahead of their use where that can be
 * foreseen. Every rank foresees alike, so a wrong guess costs a gather and nothing else. */
#ifndef ENGINE_PARAMETER_PREFETCH_H
#define ENGINE_PARAMETER_PREFETCH_H

#include "engine/tensor.h"

/* Starts gathering `stored`, unless that is under way or was kept. */
void prefetch(const global *stored, const gt_layout *layout);
/* Sets *gathered, from the prefetch if there is one. */
bool gather_stored(const char *op_name, const global *stored, const gt_layout *layout,
                   global *gathered);
/* Waits for the prefetches that nothing has used, and frees them and the gathers that were kept. */
void prefetches_drop(void);

/* For a forward op: gathers a parameter, and prefetches those declared after it. */
bool gather_parameter(const char *op_name, tensor *parameter, gt_dtype dtype, global *gathered);

enum {
  /* The fewest gathers to start ahead: a layer's weight and bias, and a norm's between. */
  PREFETCH_DEPTH = 4,
  MOST_PREFETCH_DEPTH = 16,
  FORESEEN_GATHERS = 2 * MOST_PREFETCH_DEPTH
};

/* A gather that is to come. */
typedef struct foreseen_gather {
  const global *stored;
  const gt_layout *layout;
} foreseen_gather;

/* How many of the coming gathers should have started, which is `least` or more if there are enough.
 */
int prefetch_depth(const foreseen_gather *coming, int count, int least);

#endif
