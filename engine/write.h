/* What must happen before a tensor's elements change. */
#ifndef ENGINE_WRITE_H
#define ENGINE_WRITE_H

#include "engine/tensor.h"

/* Counts a write, which makes the tensor's views stale. It refuses a view and a loan. */
bool tensor_begin_write(const char *caller, tensor *t);
/* The same for a write that only brings a copy up to date: it refuses nothing and is not counted.
 */
bool tensor_begin_refresh(tensor *t);

#endif
