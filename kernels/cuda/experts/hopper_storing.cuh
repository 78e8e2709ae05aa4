/* How a tile of the grouped products leaves the registers (hopper_kernel.cuh). It goes through
 * shared memory, in panels whose rows have 128 bytes. There is room for only two, so half of a tile
 * stays in registers, and is sent while the next tile is multiplied. */
#ifndef KERNELS_CUDA_EXPERTS_HOPPER_STORING_CUH
#define KERNELS_CUDA_EXPERTS_HOPPER_STORING_CUH

#include "kernels/cuda/experts/hopper_block.cuh"

namespace hopper::grouped {

/* Waits until all but the latest PENDING strips that this warp sent may be written again. */
template <int PENDING>
DEVICE void reclaim_strips() {
  asm volatile("cp.async.bulk.wait_group.read %0;" ::"n"(PENDING) : "memory");
  __syncwarp();
}

/* A strip is a warp's 16 rows of a panel. The copy engine sends those that are whole. */
DEVICE void send_strip(const parameters &p, const out_panel &panel, int out_row, int valid_rows,
                       int64_t first_byte) {
  const int first = threadIdx.x % GROUP_THREADS / WARP_THREADS * WARP_ROWS;
  fence_shared_for_async();
  __syncwarp();
  if (valid_rows >= WARP_ROWS && !p.accumulate) {
    if (is_elected())
      copy_panel_out(p.out, (int)(first_byte / HALF_BYTES), out_row,
                     shared_address(panel.chunks[0][first]));
  } else {
    const int chunk = lane_index() % ROW_CHUNKS;
    const int64_t byte = first_byte + chunk * VECTOR_BYTES;
#pragma unroll 1
    for (int r = lane_index() / ROW_CHUNKS;
         r < min(valid_rows, WARP_ROWS) && byte < p.out_row_bytes; r += WARP_THREADS / ROW_CHUNKS) {
      const uint4 words = panel.chunks[0][first + r][chunk ^ r % SWIZZLE_ROWS];
      char *to = p.out_data + (out_row + r) * p.out_row_bytes + byte;
      if (p.accumulate)
        asm volatile("red.global.add.v4.f32 [%0], {%1, %2, %3, %4};" ::"l"(to),
                     "f"(__uint_as_float(words.x)), "f"(__uint_as_float(words.y)),
                     "f"(__uint_as_float(words.z)), "f"(__uint_as_float(words.w))
                     : "memory");
      else
        *(uint4 *)to = words;
    }
  }
  __syncwarp();
  commit_copies_out();
}

/* A thread's part of a panel. */
template <typename Out>
struct held_panel {
  static constexpr int COLUMNS = PANEL_ROW_BYTES / sizeof(Out);
  fragment<Out, PANEL_COLUMNS> rounded;

  DEVICE void take(const accumulator<TILE_COLUMNS> &sums, int panel) {
    rounded.round(sums, panel * COLUMNS);
  }

  DEVICE void write(out_panel &to) const {
    rounded.store(to, 0);
  }
};

template <>
struct held_panel<float> {
  static constexpr int COLUMNS = PANEL_ROW_BYTES / sizeof(float);
  float2 pairs[ROW_CHUNKS];

  DEVICE void take(const accumulator<TILE_COLUMNS> &sums, int panel) {
#pragma unroll
    for (int i = 0; i < ROW_CHUNKS; i++) {
      const float(&pair)[2] = sums.value[panel * COLUMNS / CHUNK_COLUMNS + i / 2][i % 2];
      pairs[i] = {pair[0], pair[1]};
    }
  }

  DEVICE void write(out_panel &to) const {
#pragma unroll
    for (int i = 0; i < ROW_CHUNKS; i++) {
      const int row = thread_row() + i % 2 * SWIZZLE_ROWS;
      const int chunk = i / 2 * 2 + lane_index() % QUAD_LANES / 2;
      ((float2 *)&to.chunks[0][row][chunk ^ row % SWIZZLE_ROWS])[lane_index() % 2] = pairs[i];
    }
  }
};

/* A warp's 16 rows of its latest tile. */
template <typename Out>
struct outgoing_rows {
  static constexpr int HELD = TILE_COLUMNS / held_panel<Out>::COLUMNS / 2;
  static constexpr int ROUNDS = HELD / OUT_STAGES;
  held_panel<Out> held[HELD] = {};
  int out_row = 0, valid_rows = 0, column = 0;

  DEVICE void send(const parameters &p, out_panel (&panels)[OUT_STAGES],
                   const held_panel<Out> &from, int panel) const {
    if (valid_rows <= 0)
      return;
    reclaim_strips<OUT_STAGES - 1>();
    from.write(panels[panel % OUT_STAGES]);
    send_strip(p, panels[panel % OUT_STAGES], out_row, valid_rows,
               (int64_t)column * sizeof(Out) + panel * PANEL_ROW_BYTES);
  }

  /* Sends the first half, and holds the second. */
  DEVICE void take(const parameters &p, out_panel (&panels)[OUT_STAGES], const task &t,
                   const accumulator<TILE_COLUMNS> &sums) {
    const int row = threadIdx.x / WARP_THREADS * WARP_ROWS;
    out_row = t.out_row + row;
    valid_rows = uniform(t.valid_rows - row);
    column = t.column;
#pragma unroll
    for (int i = 0; i < HELD; i++) {
      held[i].take(sums, i);
      send(p, panels, held[i], i);
      held[i].take(sums, HELD + i);
    }
  }

  DEVICE void send_round(const parameters &p, out_panel (&panels)[OUT_STAGES], int round) const {
#pragma unroll
    for (int i = round * OUT_STAGES; i < (round + 1) * OUT_STAGES; i++)
      send(p, panels, held[i], HELD + i);
  }

  DEVICE void send_rest(const parameters &p, out_panel (&panels)[OUT_STAGES]) {
#pragma unroll
    for (int round = 0; round < ROUNDS; round++)
      send_round(p, panels, round);
    valid_rows = 0;
  }
};

} // namespace hopper::grouped

#endif
