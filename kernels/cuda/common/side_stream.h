/* A second stream, for work that may run beside the compute stream's. The allocator knows only the
 * compute stream, so memory that either stream uses after the fork is not given to the other before
 * the join. */
#ifndef KERNELS_CUDA_COMMON_SIDE_STREAM_H
#define KERNELS_CUDA_COMMON_SIDE_STREAM_H

#include "gestalt/types.h"

/* Makes the stream, if there is none yet. */
bool side_stream_start(void);
/* What goes on the side stream from now on waits for all that has been launched so far. */
void side_stream_fork(void);
/* Between these two, launches go on the side stream. */
void side_stream_enter(void);
void side_stream_leave(void);
/* Later launches wait for the side stream. */
void side_stream_join(void);

#endif
