/* A second stream, for work that may run beside the compute stream's. The allocator knows only the
 * compute stream, so such work's memory is taken before it is entered and kept until it is joined.
 */
#ifndef KERNELS_CUDA_SIDE_STREAM_H
#define KERNELS_CUDA_SIDE_STREAM_H

#include "gestalt/types.h"

/* Makes the stream, if there is none yet. */
bool side_stream_start(void);
/* Between these two, launches go on the side stream, after all that was launched before. */
void side_stream_enter(void);
void side_stream_leave(void);
/* Later launches wait for the side stream. */
void side_stream_join(void);

#endif
