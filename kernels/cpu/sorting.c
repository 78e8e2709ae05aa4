/* A merge sort of each row, and a binary search for each value. Both are bound by comparisons. */
#include "kernels/cpu/common/parallel.h"
#include "kernels/cpu/common/rank_key.h"
#include "kernels/kernels.h"

enum { SORT_COST = 64, SEARCH_COST = 64, SHORTEST_MERGE = 16 };

typedef struct entry {
  int64_t key, index;
} entry;

static void insertion_sort(entry *entries, int64_t count) {
  for (int64_t i = 1; i < count; i++) {
    entry next = entries[i];
    int64_t at = i;
    for (; at > 0 && next.key < entries[at - 1].key; at--)
      entries[at] = entries[at - 1];
    entries[at] = next;
  }
}

/* `spare` has room for half of the entries. */
static void merge_sort(entry *entries, int64_t count, entry *spare) {
  if (count < SHORTEST_MERGE) {
    insertion_sort(entries, count);
    return;
  }
  int64_t half = count / 2;
  merge_sort(entries, half, spare);
  merge_sort(entries + half, count - half, spare);
  memcpy(spare, entries, (size_t)half * sizeof *spare);
  int64_t left = 0;
  int64_t right = half;
  while (left < half && right < count) {
    bool takes_right = entries[right].key < spare[left].key;
    entries[left + right - half] = *(takes_right ? &entries[right] : &spare[left]);
    right += takes_right;
    left += !takes_right;
  }
  memcpy(&entries[left + right - half], &spare[left], (size_t)(half - left) * sizeof *spare);
}

static void sort_rows(const void *context, int64_t begin, int64_t end, void *scratch) {
  const sort_args *args = context;
  entry *entries = scratch;
  int64_t size = (int64_t)gt_dtype_size(args->in->dtype);
  int64_t keys[CHUNK];
  for (int64_t row = begin; row < end; row++) {
    span in = span_of_row(args->in, row);
    for (int64_t first = 0; first < in.count; first += CHUNK) {
      span part = span_part(in, first, CHUNK);
      span_rank_keys(part, keys);
      for (int64_t i = 0; i < part.count; i++)
        entries[first + i] = (entry){args->descending ? ~keys[i] : keys[i], first + i};
    }
    merge_sort(entries, in.count, entries + in.count);
    for (int64_t i = 0, at = row * in.count; i < in.count; i++, at++) {
      ((int64_t *)args->indices->data)[at] = entries[i].index;
      memcpy((char *)args->values->data + at * size,
             (const char *)in.data + entries[i].index * size, (size_t)size);
    }
  }
}

void cpu_sort(const sort_args *args) {
  int64_t length = args->in->shape.dims[1];
  if (length > 0)
    cpu_parallel(sort_rows, args, args->in->shape.dims[0], length * SORT_COST,
                 (size_t)(length + length / 2) * sizeof(entry));
}

static int64_t key_at(const array *a, int64_t index) {
  int64_t key = 0;
  span_rank_keys(span_at(a, index, 1, 1), &key);
  return key;
}

static void search_range(const void *context, int64_t begin, int64_t end, void *scratch) {
  (void)scratch;
  const search_args *args = context;
  int64_t length = args->sorted->shape.dims[1];
  for (int64_t i = begin; i < end; i++) {
    int64_t row_start = i / args->values->shape.dims[1] * length;
    int64_t key = key_at(args->values, i);
    bool right = args->right || (key == INT64_MAX && dtype_is_float(args->values->dtype));
    int64_t low = 0;
    for (int64_t high = length; low < high;) {
      int64_t middle = low + (high - low) / 2;
      int64_t found = key_at(args->sorted, row_start + middle);
      if (found < key || (right && found == key))
        low = middle + 1;
      else
        high = middle;
    }
    ((int64_t *)args->out->data)[i] = low;
  }
}

void cpu_search(const search_args *args) {
  cpu_parallel(search_range, args, array_count(args->out), SEARCH_COST, 0);
}
