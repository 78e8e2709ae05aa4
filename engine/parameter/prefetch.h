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

/* How many gathers are started ahead: a layer's weight and bias, and a norm's between. */
enum { PREFETCH_DEPTH = 4 };

#endif
