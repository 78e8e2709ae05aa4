/* Lets a test see each call of an op. The library has no hook for that: observer.c, which is linked
 * into the test's program, stands in for three functions that every op passes through. */
#ifndef TESTS_OPS_OBSERVER_H
#define TESTS_OPS_OBSERVER_H

#include "engine/op.h"

/* Called at least once for each call of an op, if it is set. */
extern void (*op_observer)(const op *definition);

#endif
