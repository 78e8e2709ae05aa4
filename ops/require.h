#ifndef OPS_REQUIRE_H
#define OPS_REQUIRE_H

#include "ops/common.h"

/* Raises a fault (runtime/fault.h) on each rank whose part of the bool `holds` has a false. */
void require_everywhere(gt_tensor holds, fault_kind kind);

#endif
