/* Compiled kernels on disk. A file is named by a hash of the kernel's text, and holds its code and
 * then a checksum. It appears by a rename, so any number of processes may share the folder. A file
 * that cannot be read or written is only a miss. */
#ifndef KERNELS_CUDA_FUSED_DISK_CACHE_H
#define KERNELS_CUDA_FUSED_DISK_CACHE_H

#include "kernels/cuda/fused/compiler.h"

/* Reads the environment, which other threads must not. Call it before the rest. */
void disk_cache_start(void);
machine_code disk_cache_read(const char *text);
void disk_cache_write(const char *text, machine_code code);

#endif
