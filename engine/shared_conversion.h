/* The consumers of one activation, such as the projections to q, k and v, share its cast and its
 * boxing. The last few conversions are remembered. Which those are follows from the calls that the
 * program makes, and from nothing else, so the ranks agree on which collectives are saved. */
#ifndef ENGINE_SHARED_CONVERSION_H
#define ENGINE_SHARED_CONVERSION_H

#include "engine/tensor.h"
#include "sbp/boxing.h"

typedef bool (*converter)(tensor *source, global *value, gt_dtype dtype, const gt_layout *to,
                          const boxing_cause *cause);

/* Calls `convert`, unless its result is remembered. `value` starts as that of `source`. */
bool convert_shared(converter convert, tensor *source, global *value, gt_dtype dtype,
                    const gt_layout *to, const boxing_cause *cause);
/* For a conversion with several parts, the first of which has the layout. Parts may be empty. If
 * the first function gives true, it has set each part to a reference of its own. */
enum { MOST_CONVERSION_PARTS = 3 };
bool conversion_recall(const tensor *source, gt_dtype dtype, const gt_layout *to,
                       global *const *parts, int count);
void conversion_remember(tensor *source, gt_dtype dtype, global *const *parts, int count);

/* Forgets the conversions of a tensor, or with NULL of all. */
void conversions_forget(const tensor *source);

#endif
