/* Making sure that what ranks hold as copies of one value are equal, where they come from outside
 * the global ops. */
#ifndef ENGINE_REPLICAS_H
#define ENGINE_REPLICAS_H

#include "sbp/global.h"

/* Local. The rank has taken `value`'s dense part, which is still on the host, from the host array
 * `whole`. Ranks compare digests of these when they next meet. `asked` is the layout that the
 * tensor is to have. */
void replicas_note_host_data(const global *value, const array *whole, const gt_layout *asked);

/* Collective on its placement. Raises an error if the parts of this gradient of gt_to_local differ
 * beyond rounding along a B axis. It waits for the GPU, and so does nothing during a capture. */
bool replicas_check_gradient(global *gradient);

#endif
