/* Packing the small all-reduces of a bucket of gradients into one, called a bundle. Each NCCL
 * all-reduce waits for a round of messages, even within a group, and most of a model's gradients
 * are small. */
#ifndef COMM_NCCL_BUNDLE_H
#define COMM_NCCL_BUNDLE_H

#include "comm/collective.h"
#include "runtime/cuda.h"

/* Queues the packing, and gives the list to post in place of `list`, with its length in *count. */
const collective *bundle_pack(const collective *list, int *count, cudaStream_t stream);
/* Queues the unpacking, once that list has been posted. */
void bundle_unpack(cudaStream_t stream);

#endif
