/* Layouts, and the geometry of their shards. Within the library a split's dimension is never
 * negative, and the SBPs past the mesh's axes are zero. */
#ifndef SBP_LAYOUT_H
#define SBP_LAYOUT_H

#include "placement/placement.h"

#include <string.h>

static inline bool sbp_is_split(gt_sbp sbp) {
  return sbp > GT_P;
}

static inline int sbp_dim(gt_sbp sbp) {
  return sbp - GT_S(0);
}

static inline bool layout_equal(const gt_layout *a, const gt_layout *b) {
  return a->placement == b->placement && !memcmp(a->sbp, b->sbp, sizeof a->sbp);
}

/* Checks a user's layout for a tensor, and resolves negative dimensions. */
bool layout_check(const char *caller, gt_layout *layout, int64_t ndim, gt_dtype dtype);

/* Whether some axis of more than one rank has this SBP. */
bool layout_has(const gt_layout *layout, gt_sbp sbp);
gt_layout layout_replace(gt_layout layout, gt_sbp old, gt_sbp replacement);
/* How many shards a dimension is cut into. */
int64_t layout_shards(const gt_layout *layout, int64_t dim);

/* Narrows [*offset, *offset + *length) to piece `index` of `pieces`. */
void cut_evenly(int64_t *offset, int64_t *length, int pieces, int index);

/* The part of a tensor that a member holds. For -1 it is empty, with one dimension at least. */
box shard_box(const gt_shape *shape, const gt_layout *layout, int member);
/* Whether the member has coordinate 0 along every axis with this SBP. */
bool member_is_first(const gt_layout *layout, int member, gt_sbp sbp);

/* "S(0)" or "[B, P]"; and the same followed by " on cpu [0, 1]". */
label sbp_text(const gt_layout *layout);
label layout_text(const gt_layout *layout);

#endif
