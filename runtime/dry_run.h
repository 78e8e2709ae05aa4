/* A dry run plays one rank of a job, with no memory behind its tensors and no kernels. */
#ifndef RUNTIME_DRY_RUN_H
#define RUNTIME_DRY_RUN_H

#include <stdbool.h>
#include <stddef.h>

/* Set by gt_init. While it is on, an array's address must not be followed, except by a kernel or
 * device_copy, and no file may be written. */
extern bool dry_run;

/* Addresses with nothing behind them, so that pools and views work as usual. Following one is a
 * fault. NULL once they run out. */
void *imaginary_allocate(size_t bytes);
bool is_imaginary(const void *address);

#endif
