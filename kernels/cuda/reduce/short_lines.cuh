/* A short contiguous line has a team of few lanes, whose own loads would each ask for a mere sector
 * of memory. So a warp copies its lines to shared memory together, and the lanes take them there.
 */
#ifndef KERNELS_CUDA_REDUCE_SHORT_LINES_CUH
#define KERNELS_CUDA_REDUCE_SHORT_LINES_CUH

#include "kernels/cuda/common/intrinsics.cuh"
#include "kernels/cuda/reduce/team.cuh"

/* A line is at most one batch for each lane. Its place has a spare vector for each, which puts
 * neighbouring teams in different banks. */
constexpr int STAGED_VECTORS_PER_LANE = HELD_VECTORS + 1;
constexpr int STAGING_BYTES = TEAM_BLOCK_THREADS * STAGED_VECTORS_PER_LANE * VECTOR_BYTES;

/* The lengths of line, in vectors, that gain from it. */
constexpr int FEWEST_STAGED_VECTORS = 4;
constexpr int MOST_STAGED_VECTORS = WARP_THREADS;

/* The shared address of vector `column` of the block's line `index`. */
DEVICE uint32_t staged_vector(team by, int index, int column) {
  extern __shared__ uint4 staging[];
  const int vector = (index * STAGED_VECTORS_PER_LANE << by.lane_bits) + column;
  return shared_address(staging) + vector * VECTOR_BYTES;
}

/* Walks over a lane's vectors of its team's line, as `cursor` does. */
struct staged_cursor {
  uint32_t place, distance;

  DEVICE explicit staged_cursor(team by)
      : place(staged_vector(by, by.index(), by.lane())), distance(VECTOR_BYTES << by.lane_bits) {
  }

  DEVICE const char *next() {
    asm volatile("" : "+r"(place));
    const void *current = __cvta_shared_to_generic(place);
    place += distance;
    return (const char *)current;
  }
};

/* The whole warp calls it. The `count` lines start `pitch` bytes apart, and are whole vectors. */
DEVICE void stage_lines(team by, const char *data, int64_t count, int64_t pitch, int vectors) {
  const int lane = threadIdx.x % WARP_THREADS;
  const int slots = HELD_VECTORS << by.lane_bits;
  const int lines_at_once = WARP_THREADS / HELD_VECTORS >> by.lane_bits;
  const int column = threadIdx.x & (slots - 1);
  const int index = (threadIdx.x - lane + lane / HELD_VECTORS) >> by.lane_bits;
  const int64_t line = by.line() - by.index() + index;
  const int left = column < vectors ? (int)min(count - line, int64_t{WARP_THREADS}) : 0;
  const char *from = data + line * pitch + column * VECTOR_BYTES;
  const uint32_t to = staged_vector(by, index, column);
  constexpr int step = WARP_THREADS / HELD_VECTORS * STAGED_VECTORS_PER_LANE * VECTOR_BYTES;
#pragma unroll
  for (int k = 0; k < HELD_VECTORS; k++, from += lines_at_once * pitch)
    if (k * lines_at_once < left)
      asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(to + k * step), "l"(from));
  asm volatile("cp.async.wait_all;" ::: "memory");
  __syncwarp();
}

#endif
