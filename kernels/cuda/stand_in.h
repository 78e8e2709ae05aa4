/* The kernels that stand in for NCCL's in a rehearsal, and that time the waits for them. */
#ifndef KERNELS_CUDA_STAND_IN_H
#define KERNELS_CUDA_STAND_IN_H

#include "kernels/repeat_bytes.h"
#include "runtime/cuda.h"

GT_BEGIN_DECLS

/* Makes the copy on `multiprocessors` SMs, and holds them for `seconds`. With 0 SMs it takes the
 * whole GPU, for no longer than the copy needs. */
void stand_in_launch(byte_repeat copy, int multiprocessors, double seconds, cudaStream_t stream);

/* These go round a wait of the compute stream. */
void stand_in_begin_wait(void);
void stand_in_end_wait(void);
/* The totals so far. The GPU must be idle. */
void stand_in_read_times(double *held_seconds, double *waited_seconds);

GT_END_DECLS
#endif
