/* What a dry run does in place of a launch on a GPU. */
#ifndef KERNELS_WORK_H
#define KERNELS_WORK_H

/* Takes the kernel's workspace for a moment, and adds its time to the prediction. `args` points to
 * the NAME_args of the kernel with this name. */
void work_imagine(const char *name, const void *args, double flop_count);

#endif
