/* A check of values that does not wait for the device. */
#ifndef KERNELS_REQUIRE_H
#define KERNELS_REQUIRE_H

#include "runtime/array.h"
#include "runtime/fault.h"

/* Copies the dense bool `holds` to `out`, and records a fault of this kind if any is false. */
typedef struct require_args {
  const array *out, *holds;
  fault_kind kind;
} require_args;

#endif
