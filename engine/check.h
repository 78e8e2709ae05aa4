/* GESTALT_CHECK's looks at values. Each waits for the GPU, so none is made during a capture. */
#ifndef ENGINE_CHECK_H
#define ENGINE_CHECK_H

#include "engine/op.h"

/* Collective on its placement. Ends the job unless the copies along each B axis have equal bits.
 * The operand's name ends at a comma. */
void check_copies(const char *caller, const char *operand, const global *value);

/* Raises an error if the kernel gave a NaN, or made an infinity out of finite inputs. */
bool check_finite(const op_run *run, tensor *const *inputs, tensor *const *outputs);

#endif
