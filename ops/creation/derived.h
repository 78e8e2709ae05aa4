/* For the tensors that are made from nothing by other ops, in a scope of their own. */
#ifndef OPS_CREATION_DERIVED_H
#define OPS_CREATION_DERIVED_H

#include "ops/common.h"

#include <inttypes.h>

/* Values are worked out where the layout has no P. */
static inline gt_layout whole(gt_layout layout) {
  return layout_replace(layout, GT_P, GT_B);
}

/* Ends the scope in which `values` was worked out. */
static inline gt_tensor finish(gt_scope scope, gt_tensor values, gt_dtype dtype, gt_layout layout) {
  if (gt_is_null(values))
    return gt_scope_return(scope, values);
  values = as_dtype(values, dtype ? dtype : GT_F32);
  return gt_scope_return(scope, layout.placement->local ? values : gt_to_global(values, layout));
}

static inline bool check_length(const char *caller, int64_t length) {
  return length >= 0 || gt_fail("%s: a length cannot be %" PRId64, caller, length);
}

#endif
