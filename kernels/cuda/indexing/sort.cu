#include "kernels/cuda/indexing/sort.h"

#include "kernels/cuda/common/common.cuh"
#include "kernels/cuda/common/enqueue.cuh"

#include <utility>

namespace {

constexpr int THREADS = 128;
constexpr int FAN_IN = 8;

/* Merges sorted runs, FAN_IN at a time. A thread finds its entry's place by counting those that go
 * before it, with a binary search of each run. The bound is the latency of the caches. */
__global__ void __launch_bounds__(THREADS)
    merge_kernel(sort_entry *to, const sort_entry *from, int64_t total, int64_t length,
                 int64_t run) {
  await_earlier_kernels();
  const int64_t self = grid_thread();
  if (self >= total)
    return;
  const int64_t in_line = (uint64_t)self % length;
  const int64_t line_end = self - in_line + length;
  const int64_t group = self - (in_line & (FAN_IN * run - 1));
  const sort_entry entry = from[self];
  int64_t before[FAN_IN] = {};
  for (int64_t step = run; step > 0; step /= 2) {
#pragma unroll
    for (int r = 0; r < FAN_IN; r++) {
      const int64_t other = group + r * run + before[r] + step - 1;
      const bool exists = before[r] < run && other < line_end;
      const uint64_t key = from[exists ? other : self].key;
      if (exists && (key < entry.key || (key == entry.key && other < self)))
        before[r] += step;
    }
  }
  int64_t place = group;
  for (int r = 0; r < FAN_IN; r++)
    place += before[r];
  to[place] = entry;
}

} // namespace

const sort_entry *sort_entries(sort_entry *entries, int64_t lines, int64_t length) {
  const int64_t total = lines * length;
  sort_entry *spare = entries + total;
  for (int64_t run = 1; run < length; run *= FAN_IN) {
    enqueue(merge_kernel, {blocks_for(total, THREADS), THREADS}, spare, entries, total, length,
            run);
    std::swap(entries, spare);
  }
  return entries;
}
