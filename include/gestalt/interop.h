/* Sharing memory with other libraries, without a copy. Every function here is local.
 *
 * A `stream` is a cudaStream_t, with NULL for the legacy default stream. Host memory ignores it. */
#ifndef GESTALT_INTEROP_H
#define GESTALT_INTEROP_H

#include "gestalt/tensor.h"

GT_BEGIN_DECLS

/* One rank's part of a tensor. */
typedef struct gt_shard {
  void *data; /* the first element */
  gt_dtype dtype;
  gt_device device;
  gt_shape shape;
  int64_t stride[GT_MAX_DIMS]; /* in elements */
  int64_t offset[GT_MAX_DIMS]; /* of the first element, within the whole tensor */
  gt_shape whole;
} gt_shard;

typedef struct gt_borrow_options {
  size_t size;
  const int64_t *stride; /* in elements, none negative; row-major by default */
  /* Called once Gestalt and its stream are done with the memory. Not called if the borrow fails. */
  void (*release)(void *context);
  void *context;
  void *stream; /* Gestalt waits for the work now on this stream before it uses the memory */
} gt_borrow_options;

/* A local tensor over the caller's memory. gt_write changes that memory. */
gt_tensor gt_borrow(void *data, gt_shape shape, gt_dtype dtype, gt_device device,
                    const gt_borrow_options *options);

/* Describes this rank's part, which stays at its address while the handle lasts. Work put on
 * `stream` afterwards sees the tensor's value. */
bool gt_shard_of(gt_tensor t, void *stream, gt_shard *shard);
/* Makes Gestalt wait for the work now on `stream`, which used a shard or borrowed memory. Call it
 * before releasing the tensor. If that work wrote to it, say so, and for a global tensor on every
 * rank: its views and autocast's copy then become stale. */
bool gt_shard_done(gt_tensor t, void *stream, bool written);

/* DLPack. Gestalt takes over `managed` if the call succeeds, and the caller takes over what
 * gt_to_dlpack gives, which is this rank's part. Call its deleter on Gestalt's thread. Report a
 * write through it with gt_shard_done. */
struct DLManagedTensor;
/* @python gestalt.from_dlpack */
gt_tensor gt_from_dlpack(struct DLManagedTensor *managed, void *stream);
/* @python Tensor.__dlpack__ */
struct DLManagedTensor *gt_to_dlpack(gt_tensor t, void *stream);

GT_END_DECLS
#endif
