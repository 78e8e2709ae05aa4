/* The one function that an op's kernels are started through. */
#ifndef ENGINE_LAUNCH_H
#define ENGINE_LAUNCH_H

#include "kernels/kernels.h"

/* Calls work(argument), which runs kernels on `device`, and tells whether it raised no error. A
 * result that is `replicated` over several ranks must have the same bits on each. */
bool launch(const char *name, gt_device device, bool replicated, void (*work)(const void *argument),
            const void *argument);

/* Single kernels. Each does nothing for an empty output. */
bool launch_map(const char *name, const map_args *args);
bool launch_copy(const char *name, const array *to, const array *from);
bool launch_fill(const char *name, const array *to, double value);

#endif
