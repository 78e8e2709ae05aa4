/* Teams: the threads of a block that work along one line of an array. Where a line is contiguous a
 * team's lanes are neighbours. Where lines lie side by side, neighbouring threads take neighbouring
 * lines instead. Either way a warp's accesses are coalesced. */
#ifndef KERNELS_CUDA_REDUCE_TEAM_CUH
#define KERNELS_CUDA_REDUCE_TEAM_CUH

#include "kernels/cuda/reduce/held_vectors.cuh"

constexpr int TEAM_BLOCK_THREADS = 256;

/* A value for each of several lines or vectors, which a team reduces or scans at once. */
template <typename T, int Count>
struct several {
  T of[Count];

  DEVICE several &operator+=(const several &other) {
#pragma unroll
    for (int i = 0; i < Count; i++)
      of[i] += other.of[i];
    return *this;
  }

  DEVICE several operator+(const several &other) const {
    return several(*this) += other;
  }
};

struct team {
  int lane_bits;    /* a team has 2^lane_bits threads */
  int spacing_bits; /* and they are 2^spacing_bits apart: either neighbours or all over the block */

  __host__ DEVICE int lanes() const {
    return 1 << lane_bits;
  }

  DEVICE int lane() const {
    return (threadIdx.x >> spacing_bits) & (lanes() - 1);
  }

  /* This team's number among those of its block. */
  DEVICE int index() const {
    return spacing_bits ? threadIdx.x & ((1 << spacing_bits) - 1) : threadIdx.x >> lane_bits;
  }

  /* The last block may have teams that are past the last line. They still take part in barriers. */
  DEVICE int64_t line(unsigned block = blockIdx.x) const {
    return (int64_t)block * (TEAM_BLOCK_THREADS >> lane_bits) + index();
  }

  /* How many of items [begin, end) this lane gets if they are dealt in turn; perhaps less than 0.
   */
  DEVICE int share(int64_t begin, int64_t end) const {
    return (int)((end - begin - lane() + lanes() - 1) >> lane_bits);
  }

  /* How many of `first`, `first + lanes()` and so on are before `end`, up to Count. */
  template <int Count>
  DEVICE int batch_size(int64_t first, int64_t end) const {
    return (int)min((end - first + lanes() - 1) >> lane_bits, int64_t{Count});
  }

  unsigned blocks(int64_t lines) const {
    return blocks_for(lines, TEAM_BLOCK_THREADS >> lane_bits);
  }

  /* Deals items [begin, end) to the lanes in turn, and calls `body(first, valid)` for this lane's,
   * Count at a time: `first`, `first + lanes()` and so on, of which `valid` exist. */
  template <int Count, typename Body>
  DEVICE void for_each_batch(int64_t begin, int64_t end, Body body) const {
#pragma unroll 1
    for (int64_t first = begin + lane(); first < end; first += Count << lane_bits)
      body(first, batch_size<Count>(first, end));
  }

  /* Combines the lanes' values in a fixed order. The whole block calls it, and gets the results. */
  template <typename T, typename Combine>
  DEVICE T reduce(T value, Combine combine) const {
#pragma unroll 1
    for (int bit = spacing_bits; bit < spacing_bits + lane_bits; bit++)
      value = combine(value, exchange(value, 1 << bit));
    return value;
  }

  /* Gives the sum over the lanes before this one, and turns `value` into the sum over all. */
  template <typename T>
  DEVICE T scan(T &value) const {
    T before = {};
#pragma unroll 1
    for (int bit = spacing_bits; bit < spacing_bits + lane_bits; bit++) {
      const T other = exchange(value, 1 << bit);
      if (threadIdx.x >> bit & 1)
        before += other;
      value += other;
    }
    return before;
  }

private:
  template <typename T>
  static DEVICE T exchange(T value, int distance) {
    if (distance < WARP_THREADS)
      return shuffle_xor(value, distance);
    /* A large value goes in pieces, so that neighbouring threads use neighbouring banks. */
    using piece = std::conditional_t<sizeof(T) % sizeof(uint4) == 0, uint4, T>;
    constexpr int count = sizeof(T) / sizeof(piece);
    __shared__ piece posted[count][TEAM_BLOCK_THREADS];
    piece pieces[count];
    memcpy(pieces, &value, sizeof value);
    __syncthreads();
#pragma unroll
    for (int i = 0; i < count; i++)
      posted[i][threadIdx.x] = pieces[i];
    __syncthreads();
#pragma unroll
    for (int i = 0; i < count; i++)
      pieces[i] = posted[i][threadIdx.x ^ distance];
    memcpy(&value, pieces, sizeof value);
    return value;
  }
};

/* For `lines` lines of `items` items, a lane being meant to take about `per_lane` of them. A block
 * takes at least `abreast` lines that lie side by side, if there are that many. */
static inline team team_for(int64_t lines, int64_t items, int64_t per_lane, bool side_by_side,
                            int abreast = WARP_THREADS) {
  /* Loads that fill a line of the cache are worth more than a second batch for each lane. */
  constexpr int fill_sector = 2;
  constexpr int fill_cache_line = 8;
  const int neighbours = max(power_of_two_for(items, fill_sector),
                             power_of_two_for(items / HELD_VECTORS, fill_cache_line));
  int lanes = power_of_two_for(ceil_div(items, per_lane), TEAM_BLOCK_THREADS);
  if (!side_by_side)
    return {__builtin_ctz(max(lanes, neighbours)), 0};
  lanes = min(lanes, TEAM_BLOCK_THREADS / power_of_two_for(lines, abreast));
  return {__builtin_ctz(lanes), __builtin_ctz(TEAM_BLOCK_THREADS / lanes)};
}

/* Where there are too few lines to fill the GPU, each is cut into spans: a block's span is its
 * blockIdx.y. */
struct spans {
  int64_t items; /* in each but the last */
  unsigned count;
};

/* `resident` is how many of the kernel's blocks a multiprocessor holds. */
static inline spans spans_for(team by, int64_t lines, int64_t items, int64_t least_per_lane,
                              int resident) {
  /* One wave of blocks leaves the fewest parts to merge. If it cannot be filled evenly, many waves
   * keep the last from mattering. */
  constexpr int fewest_for_one_wave = 4;
  constexpr int many_waves = 8;
  const int64_t wave = gpu.multiprocessors * resident;
  const int64_t fitting = wave / by.blocks(lines);
  const int64_t wanted =
      fitting >= fewest_for_one_wave ? fitting : ceil_div(many_waves * wave, by.blocks(lines));
  const int64_t unit = least_per_lane * by.lanes();
  const int64_t each = max64(ceil_div(items, wanted * unit), 1) * unit;
  return {each, (unsigned)max64(ceil_div(items, each), 1)};
}

/* The lines along the middle dimension of a dense [outer, length, inner] array. */
struct dense_lines {
  int64_t count, length, inner;

  explicit dense_lines(const array *a)
      : count(a->shape.dims[0] * a->shape.dims[2]), length(a->shape.dims[1]),
        inner(a->shape.dims[2]) {
  }

  DEVICE int64_t start(int64_t line) const {
    const int64_t outer = inner == 1 ? line : (uint64_t)line / inner;
    return outer * length * inner + (line - outer * inner);
  }
};

/* Whether the dtypes and the shape let lines go in vectors that fill 16 bytes of `out`, if both are
 * aligned. A contiguous line may still have ends. */
static inline bool has_vector_lines(const array *in, const array *out) {
  const int64_t inner = in->shape.dims[2];
  const int64_t width = VECTOR_BYTES / gt_dtype_size(out->dtype);
  return dtype_compute(in->dtype) == GT_F32 && (inner == 1 || inner % width == 0);
}

#endif
