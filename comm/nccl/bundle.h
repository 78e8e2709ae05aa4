/* Sending a bucket's small all-reduces on a GPU as one. Each of NCCL's waits for a round of
 * messages, even in a group, and most of a model's gradients are small. */
#ifndef COMM_NCCL_BUNDLE_H
#define COMM_NCCL_BUNDLE_H

#include "comm/collective.h"
#include "runtime/cuda.h"

/* Queues the packing, and gives the list to post in place of `list`, with its length in *count. */
const collective *bundle_pack(const collective *list, int *count, cudaStream_t stream);
/* Queues the unpacking, once that list has been posted. */
void bundle_unpack(cudaStream_t stream);

#endif
