#ifndef OPS_INTEROP_H
#define OPS_INTEROP_H

#include "gestalt/interop.h"
#include "runtime/array.h"

/* The public description of `part`, which lies at `place` in a tensor of shape `whole`. */
gt_shard shard_describe(const array *part, const box *place, const gt_shape *whole);

#endif
