/* The consumers of one activation, such as the projections to q, k and v, share its cast and its
 * boxing. The last few conversions are remembered. Which those are follows from the calls that the
 * program makes, and from nothing else, so the ranks agree on which collectives are saved. */
#ifndef ENGINE_SHARED_CONVERSION_H
#define ENGINE_SHARED_CONVERSION_H

#include "engine/tensor.h"
#include "sbp/boxing.h"

/* As global_convert_lazily, where `value` starts as that of `source`. */
bool convert_shared(tensor *source, global *value, gt_dtype dtype, const gt_layout *to,
                    const boxing_cause *cause);
/* Forgets the conversions of a tensor, or with NULL of all. */
void conversions_forget(const tensor *source);

#endif
