#ifndef ENGINE_CONVERT_H
#define ENGINE_CONVERT_H

#include "engine/op.h"

/* As gt_to_global, for a composite that fixes its input's layout. The boxing counts as implicit,
 * and is put down to `caller`. Gives `t` itself if it already has the layout. */
gt_tensor convert_layout(const char *caller, gt_tensor t, gt_layout layout);

/* As gt_cast, for a composite's input. Of a parameter it may give a view of the cached cast. */
gt_tensor convert_dtype(const char *caller, gt_tensor t, gt_dtype dtype);

/* A local tensor that has the same value on every rank, as a view that is B on `placement`. */
gt_tensor convert_replicas(gt_tensor local, gt_placement placement);

/* For gt_to_global, and with `is_whole` for gt_distribute. */
gt_tensor convert_from_local(tensor *source, const gt_layout *layout, bool is_whole);

#endif
