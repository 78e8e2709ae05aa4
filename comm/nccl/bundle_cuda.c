/* One buffer serves every bundle, since all are packed, reduced and unpacked on one stream. */
#include "comm/nccl/bundle.h"

#include "kernels/cuda/copy_spans.h"
#include "runtime/device.h"
#include "runtime/list.h"
#include "runtime/room.h"

/* For a piece above LARGEST_PIECE, copying it in and out would cost about as much as the round of
 * messages that it saves. */
enum { LARGEST_PIECE = 4 << 20, BUFFER_BYTES = 32 << 20, ALIGNMENT = 16 };

static char *buffer;
static LIST(collective) to_post;
static LIST(span_copy) packing, unpacking;

static void release_buffer(void) {
  cudaFree(buffer);
  LIST_CLEAR(to_post);
  LIST_CLEAR(packing);
  LIST_CLEAR(unpacking);
}

/* The buffer starts as zeros, since the gaps that align the pieces are summed too, though never
 * read. */
static void make_buffer(cudaStream_t stream) {
  buffer = memory_allocate_apart(GT_CUDA, BUFFER_BYTES); /* with several ranks, it is never NULL */
  cuda_ok(cudaMemsetAsync(buffer, 0, BUFFER_BYTES, stream), "cudaMemsetAsync");
  at_shutdown(release_buffer);
}

static size_t bytes_of(const collective *c) {
  return (size_t)c->count * gt_dtype_size(c->dtype);
}

static bool is_small(const collective *c) {
  return c->in_bucket && c->count > 0 && bytes_of(c) <= LARGEST_PIECE;
}

/* The first small all-reduce in the list, or NULL unless a later one has the same dtype and so
 * could be packed with it. */
static const collective *first_piece(const collective *list, int count) {
  const collective *first = NULL;
  for (const collective *c = list; c < list + count; c++) {
    if (!is_small(c))
      continue;
    if (first && c->dtype == first->dtype)
      return first;
    first = first ? first : c;
  }
  return NULL;
}

const collective *bundle_pack(const collective *list, int *count, cudaStream_t stream) {
  const collective *first = first_piece(list, *count);
  to_post.count = packing.count = unpacking.count = 0;
  if (!first)
    return list;
  if (!buffer)
    make_buffer(stream);
  size_t used = 0;
  for (const collective *c = list; c < list + *count; c++) {
    size_t bytes = bytes_of(c);
    if (!is_small(c) || c->dtype != first->dtype || used + bytes > BUFFER_BYTES) {
      LIST_PUSH(to_post, *c);
      continue;
    }
    LIST_PUSH(packing, ((span_copy){c->send, buffer + used, bytes}));
    LIST_PUSH(unpacking, ((span_copy){buffer + used, c->receive, bytes}));
    used += (bytes + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
  }
  collective bundle = *first;
  bundle.send = bundle.receive = buffer;
  bundle.count = (int64_t)(used / gt_dtype_size(first->dtype));
  LIST_PUSH(to_post, bundle);
  copy_spans(packing.items, packing.count, stream);
  *count = to_post.count;
  return to_post.items;
}

void bundle_unpack(cudaStream_t stream) {
  copy_spans(unpacking.items, unpacking.count, stream);
}
