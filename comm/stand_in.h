/* In a rehearsal, a local copy stands in for each collective, as if every rank held what this one
 * does. The values mean nothing, but are of a plausible size, and indices stay valid. */
#ifndef COMM_STAND_IN_H
#define COMM_STAND_IN_H

#include "comm/collective.h"
#include "kernels/repeat_bytes.h"

byte_repeat stand_in_for(const collective *c);
/* For collectives on host memory. They take no more time than the copy. */
void stand_in_on_host(const collective *list, int count);

#endif
