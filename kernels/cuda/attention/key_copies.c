/* A block of a backward kernel takes a tile of one key head through every query head that shares
 * it. Tensor parallelism leaves a rank one or two key heads, and so too few tiles to fill the GPU.
 * Each key head is then copied, the copies share out its query heads, and their gradients are
 * summed. */
#include "kernels/attention_sequences.h"
#include "kernels/cuda/attention/backends.h"
#include "kernels/kernels.h"
#include "runtime/allocator.h"

/* A causal mask's first tile takes twice the mean time, so each of an H100's 132 SMs needs a few.
 * The number is fixed, so that the order of the sums does not depend on the GPU. */
enum { KEY_TILE = 128, ENOUGH_TILES = 3 * 132 };
/* A tile that meets fewer queries than this is done before the copies would be. */
enum { LEAST_QUERIES = 2048 };

enum { KEY, VALUE, DKEY, DVALUE, BUFFERS };

int64_t attention_key_copies(const attention_args *args) {
  const int64_t *dims = args->key.shape.dims;
  const int64_t sharers = args->query.shape.dims[ATTENTION_HEAD] / dims[ATTENTION_HEAD];
  const int64_t tiles =
      dims[ATTENTION_ROW] * dims[ATTENTION_HEAD] * ceil_div(dims[ATTENTION_TOKEN], KEY_TILE);
  const int64_t queries = min64(args->longest_query, args->query.shape.dims[ATTENTION_TOKEN]);
  int64_t copies = 1;
  if (!dtype_is_half(args->key.dtype) || args->backend == ATTENTION_CUDNN)
    return 1;
  for (int64_t more = 2; more <= sharers; more++)
    if (sharers % more == 0 && tiles * copies < ENOUGH_TILES &&
        queries * (sharers / copies) >= LEAST_QUERIES)
      copies = more;
  return copies;
}

/* [rows, tokens, heads, copies, channels], where the copies are all the same elements. */
static array with_copies(const array *a, int64_t copies) {
  array view = *a;
  view.shape.ndim++;
  view.shape.dims[ATTENTION_CHANNEL + 1] = a->shape.dims[ATTENTION_CHANNEL];
  view.stride[ATTENTION_CHANNEL + 1] = a->stride[ATTENTION_CHANNEL];
  view.shape.dims[ATTENTION_CHANNEL] = copies;
  view.stride[ATTENTION_CHANNEL] = 0;
  return view;
}

static array dense_like(const array *a, const storage *memory) {
  return array_dense(memory->data, a->dtype, a->device, &a->shape);
}

static array as_heads(const array *a, int64_t copies, const storage *memory) {
  array heads = *a;
  heads.shape.dims[ATTENTION_HEAD] *= copies;
  return dense_like(&heads, memory);
}

static void copy_heads(const array *a, int64_t copies, const storage *into) {
  const array from = with_copies(a, copies);
  const array to = dense_like(&from, into);
  array_copy(&to, &from);
}

/* A reduction's result must be dense, so it may have to go by way of `spare`. */
static void sum_copies(const array *gradient, int64_t copies, const storage *terms,
                       const storage *spare) {
  const array dense = array_is_dense(gradient) ? *gradient : dense_like(gradient, spare);
  const array all = with_copies(gradient, copies);
  const array in = dense_like(&all, terms);
  const array out = with_copies(&dense, 1);
  cuda_reduce(&(reduce_args){.function = REDUCE_SUM, .out = &out, .in = &in});
  if (dense.data != gradient->data)
    array_copy(gradient, &dense);
}

void attention_backward_by_copies(const attention_backward_args *args, int64_t copies,
                                  void (*serve)(const attention_backward_args *args)) {
  attention_backward_args spread = *args;
  array *const arrays[BUFFERS] = {&spread.forward.key, &spread.forward.value, &spread.dkey,
                                  &spread.dvalue};
  storage *buffers[BUFFERS] = {0};
  bool has_room = true;
  for (int i = 0; has_room && i < BUFFERS; i++) {
    buffers[i] = storage_create(GT_CUDA, array_bytes(arrays[i]) * (size_t)copies);
    has_room = buffers[i] != NULL;
  }
  if (has_room) {
    copy_heads(arrays[KEY], copies, buffers[KEY]);
    copy_heads(arrays[VALUE], copies, buffers[VALUE]);
    for (int i = 0; i < BUFFERS; i++)
      *arrays[i] = as_heads(arrays[i], copies, buffers[i]);
    serve(&spread);
    sum_copies(&args->dkey, copies, buffers[DKEY], buffers[KEY]);
    sum_copies(&args->dvalue, copies, buffers[DVALUE], buffers[VALUE]);
  }
  for (int i = 0; i < BUFFERS; i++)
    storage_release(buffers[i]);
}
