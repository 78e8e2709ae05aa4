/* The best k of each line, kept in a heap with the worst at its root: length * log(k) steps at
 * most, and one comparison for most elements. */
#include "kernels/cpu/common/parallel.h"
#include "kernels/cpu/common/rank_key.h"
#include "kernels/kernels.h"

enum { ELEMENT_COST = 16 };

typedef struct candidate {
  int64_t key; /* the larger, the better */
  int64_t index;
} candidate;

static bool worse(candidate a, candidate b) {
  return a.key < b.key || (a.key == b.key && a.index > b.index);
}

static void push(candidate *heap, int64_t size, candidate entry) {
  int64_t at = size;
  for (; at > 0 && worse(entry, heap[(at - 1) / 2]); at = (at - 1) / 2)
    heap[at] = heap[(at - 1) / 2];
  heap[at] = entry;
}

static void replace_root(candidate *heap, int64_t size, candidate entry) {
  int64_t at = 0;
  for (int64_t child = 1; child < size; child = 2 * at + 1) {
    child += child + 1 < size && worse(heap[child + 1], heap[child]);
    if (!worse(heap[child], entry))
      break;
    heap[at] = heap[child];
    at = child;
  }
  heap[at] = entry;
}

static void select_best(candidate *heap, int64_t k, span line, bool smallest) {
  int64_t keys[CHUNK];
  for (int64_t first = 0; first < line.count; first += CHUNK) {
    span part = span_part(line, first, CHUNK);
    span_rank_keys(part, keys);
    for (int64_t i = 0; i < part.count; i++) {
      candidate entry = {smallest ? ~keys[i] : keys[i], first + i};
      if (entry.index < k)
        push(heap, entry.index, entry);
      else if (entry.key > heap->key)
        replace_root(heap, k, entry);
    }
  }
}

static void topk_lines(const void *context, int64_t begin, int64_t end, void *scratch) {
  const topk_args *args = context;
  candidate *heap = scratch;
  for (int64_t line = begin; line < end; line++) {
    span in = span_of_line(args->in, line);
    span values = span_of_line(args->values, line);
    span indices = span_of_line(args->indices, line);
    select_best(heap, values.count, in, args->smallest);
    for (int64_t place = values.count - 1; place >= 0; place--) {
      span_write(span_part(values, place, 1), in.dtype, span_part(in, heap->index, 1).data);
      span_write(span_part(indices, place, 1), GT_I64, &heap->index);
      replace_root(heap, place, heap[place]);
    }
  }
}

void cpu_topk(const topk_args *args) {
  const int64_t *dims = args->in->shape.dims;
  int64_t k = args->values->shape.dims[1];
  if (k > 0)
    cpu_parallel(topk_lines, args, dims[0] * dims[2], dims[1] * ELEMENT_COST,
                 (size_t)k * sizeof(candidate));
}
