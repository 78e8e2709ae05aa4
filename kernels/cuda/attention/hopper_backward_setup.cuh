/* What the Hopper backward kernel works from: the part of each sequence through which gradients
 * flow, and a few numbers for every query. */
#ifndef KERNELS_CUDA_ATTENTION_HOPPER_BACKWARD_SETUP_CUH
#define KERNELS_CUDA_ATTENTION_HOPPER_BACKWARD_SETUP_CUH

#include "kernels/cuda/attention/hopper_tiles.cuh"

namespace hopper {

/* A tile of queries has this many elements at either head size. */
constexpr int QUERY_TILE_ELEMENTS = 8192;

/* The queries of a sequence that see a key and the keys that they see. Counting from the first of
 * each, query i sees key j if i + lower <= j <= i + upper. */
struct band {
  int first_query, queries;
  int first_key, keys;
  int lower, upper;
};

PORTABLE band band_of(const sequence &s) {
  const token_range keys = keys_seen_by(&s, 0, s.queries);
  const token_range queries = queries_seeing(&s, keys.begin, keys.end);
  if (queries.end <= queries.begin)
    return {};
  const int64_t shift = queries.begin - keys.begin;
  return {(int)(s.first_query + queries.begin),
          (int)(queries.end - queries.begin),
          (int)(s.first_key + keys.begin),
          (int)(keys.end - keys.begin),
          (int)(s.lower + shift),
          (int)(s.upper + shift)};
}

template <int QUERIES>
struct alignas(VECTOR_BYTES) tile_statistics {
  float lse_log2[QUERIES]; /* infinite before the first query, which makes those weights zero */
  float dot[QUERIES];      /* of out and dout */
};

/* Workspace with an entry for every row, query head and slot of query tiles. */
struct query_tiles {
  void *statistics;
  uint32_t *contributions; /* how many tiles of keys have added to the tile's dquery */
  int heads, slots;

  DEVICE int index(int row, int head, int slot) const {
    return (row * heads + head) * slots + slot;
  }
};

/* Fills in the statistics, zeroes the counts, and zeroes the gradients outside every band. */
void set_up_backward(const attention_backward_args &args, const query_tiles &tiles);

} // namespace hopper

#endif
