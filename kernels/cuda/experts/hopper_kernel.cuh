/* The grouped products on Hopper. They are bound by the tensor cores.
 *
 * A block stays resident, and takes one [128, 256] tile of the result after another. Two warpgroups
 * multiply 64 rows each. In the third, one thread draws tiles from a counter, one copies slices of
 * the factors into a ring, and two warps copy those of a factor whose rows are picked.
 *
 * With groups of rows, a group's last tile reads on into the next group, and stores only its own
 * rows. With groups of terms, slices are aligned to the group's end. The first then begins at a
 * negative position, where the copies give zeros. */
#ifndef KERNELS_CUDA_EXPERTS_HOPPER_KERNEL_CUH
#define KERNELS_CUDA_EXPERTS_HOPPER_KERNEL_CUH

#include "kernels/cuda/experts/tiles.cuh"
#include "kernels/cuda/hopper/copies.cuh"
#include "kernels/cuda/hopper/wgmma.cuh"

namespace hopper::grouped {

constexpr int WARPGROUPS = 2;
constexpr int TILE_ROWS = WARPGROUPS * GROUP_ROWS, TILE_COLUMNS = 256, SLICE_DEPTH = 64;
constexpr int STAGES = 4, TASK_STAGES = 2, OUT_STAGES = 2;
constexpr int BLOCK_THREADS = (WARPGROUPS + 1) * GROUP_THREADS;
constexpr int MULTIPLYING_WARPS = WARPGROUPS * GROUP_WARPS;
constexpr int DRAWING_WARP = MULTIPLYING_WARPS, COPYING_WARP = DRAWING_WARP + 1;
constexpr int PICKING_WARPS = 2, PICKING_THREADS = PICKING_WARPS * WARP_THREADS;
constexpr int MULTIPLYING_REGISTERS = 216, LOADING_REGISTERS = 72;
constexpr int ROW_CHUNKS = PANEL_COLUMNS / CHUNK_COLUMNS;
static_assert(PICKING_THREADS == SWIZZLE_ROWS * ROW_CHUNKS);

enum picked_factor { PICKS_NONE, PICKS_A, PICKS_B };

struct parameters {
  CUtensorMap a, b, out; /* the last counts in 16-bit elements, whatever its dtype */
  tile_table table;
  int slices;      /* with groups of rows */
  int matrix_rows; /* of a group's result, with groups of terms */
  /* The factor whose rows are picked. */
  const char *source;
  const int32_t *picks;
  uint32_t source_row_bytes;
  int source_columns;
  char *out_data;
  int64_t out_row_bytes;
  bool is_wide, accumulate; /* the result is f32, and is added to */
};

struct task {
  int slices; /* negative after the last task */
  int first_term;
  int row, column;         /* of the factors */
  int a_matrix, b_matrix;  /* the last coordinate of each: a group's number, or its first row */
  int out_row, valid_rows; /* the second may exceed a tile's */
};

/* SLICE_DEPTH terms of EXTENT rows of a, or columns of b. */
template <inner_dimension INNER, int EXTENT>
using slice =
    std::conditional_t<INNER == OVER_ROWS, tile<SLICE_DEPTH, EXTENT>, tile<EXTENT, SLICE_DEPTH>>;
using out_panel = tile<GROUP_ROWS, PANEL_COLUMNS>;

/* The groups are terms if `a` is summed over its rows. */
template <inner_dimension A_INNER, inner_dimension B_INNER>
struct block_memory {
  slice<A_INNER, TILE_ROWS> a[STAGES];
  slice<B_INNER, TILE_COLUMNS> b[STAGES];
  out_panel panels[WARPGROUPS][OUT_STAGES];
  pipeline<STAGES> ring;
  pipeline<TASK_STAGES> queue;
  task tasks[TASK_STAGES];

  /* Calls body(task, the number of its first slice) for each of the block's tasks. */
  template <bool WHOLE_WARP, typename Body>
  DEVICE void for_tasks(Body body) {
    for (uint32_t number = 0, use = 0;; number++) {
      barrier &read = queue.wait(number);
      task own = tasks[queue.stage(number)];
      if constexpr (WHOLE_WARP) {
        own.slices = uniform(own.slices);
        read.arrive_warp();
      } else {
        read.arrive();
      }
      if (own.slices < 0)
        return;
      body(own, use);
      use += own.slices;
    }
  }
};

template <bool OVER_TERMS>
DEVICE task task_of(const parameters &p, const group_tile &t) {
  const int row = t.row * TILE_ROWS, column = t.column * TILE_COLUMNS;
  if (!OVER_TERMS)
    return {t.group < 0 ? 0 : p.slices,
            0,
            t.begin + row,
            column,
            0,
            t.group,
            t.begin + row,
            t.size - row};
  const int slices = (t.size + SLICE_DEPTH - 1) / SLICE_DEPTH;
  return {slices,
          t.size - slices * SLICE_DEPTH,
          row,
          column,
          t.begin,
          t.begin,
          t.group * p.matrix_rows + row,
          p.matrix_rows - row};
}

template <bool OVER_TERMS, typename Memory>
DEVICE void draw_tasks(const parameters &p, Memory &memory) {
  const uint32_t count = p.table.count<uint32_t>();
  for (uint32_t number = 0, ticket = 0; number == 0 || ticket < count; number++) {
    barrier &written = memory.queue.acquire(number);
    ticket = atomicAdd(p.table.drawn, 1);
    memory.tasks[memory.queue.stage(number)] =
        ticket < count ? task_of<OVER_TERMS>(p, p.table.at(ticket)) : task{-1};
    written.arrive();
  }
}

template <inner_dimension INNER, int ROWS, int COLUMNS>
DEVICE void copy_slice(tile<ROWS, COLUMNS> &to, const CUtensorMap &map, int first, int term,
                       int matrix, barrier &done) {
  const int x = INNER == OVER_ROWS ? first : term, y = INNER == OVER_ROWS ? term : first;
#pragma unroll
  for (int panel = 0; panel < to.PANELS; panel++)
    asm volatile("cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes"
                 " [%0], [%1, {%3, %4, %5}], [%2];" ::"r"(shared_address(to.chunks[panel])),
                 "l"(&map), "r"(shared_address(&done)), "r"(x + panel * PANEL_COLUMNS), "r"(y),
                 "r"(matrix)
                 : "memory");
}

template <picked_factor PICKS, inner_dimension A_INNER, inner_dimension B_INNER>
DEVICE void copy_slices(const parameters &p, block_memory<A_INNER, B_INNER> &memory) {
  constexpr uint32_t BYTES =
      (PICKS != PICKS_A) * sizeof memory.a[0] + (PICKS != PICKS_B) * sizeof memory.b[0];
  memory.template for_tasks<false>([&](const task &t, uint32_t use) {
    for (int i = 0; i < t.slices; i++, use++) {
      const int term = t.first_term + i * SLICE_DEPTH;
      const uint32_t stage = memory.ring.stage(use);
      barrier &full = memory.ring.acquire(use);
      full.arrive_expecting(BYTES);
      if (PICKS != PICKS_B)
        copy_slice<B_INNER>(memory.b[stage], p.b, t.column, term, t.b_matrix, full);
      if (PICKS != PICKS_A)
        copy_slice<A_INNER>(memory.a[stage], p.a, t.row, term, t.a_matrix, full);
    }
  });
}

/* A picking thread has one chunk of every eighth row, so its place in the swizzle never changes. */
struct picker {
  int row = threadIdx.x % PICKING_THREADS / ROW_CHUNKS;
  int chunk = threadIdx.x % ROW_CHUNKS;

  /* A column past the edge is read from the last chunk instead. */
  template <int ROWS, int COLUMNS>
  DEVICE void copy(const parameters &p, tile<ROWS, COLUMNS> &to, int panel, int eighth,
                   uint32_t pick, int first_column, bool is_zero) const {
    const int column = min(first_column + panel * PANEL_COLUMNS + chunk * CHUNK_COLUMNS,
                           p.source_columns - CHUNK_COLUMNS);
    const char *from =
        p.source + (uint32_t)column * HALF_BYTES + (uint64_t)pick * p.source_row_bytes;
    const uint32_t own = shared_address(&to.chunks[0][row][chunk ^ row]);
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(
                     own + (panel * ROWS + eighth * SWIZZLE_ROWS) * PANEL_ROW_BYTES),
                 "l"(from), "r"(is_zero ? 0 : VECTOR_BYTES)
                 : "memory");
  }

  static DEVICE void arrive_once_copied(barrier &full) {
    asm volatile("cp.async.mbarrier.arrive.noinc.shared::cta.b64 [%0];" ::"r"(shared_address(&full))
                 : "memory");
  }
};

/* Rows past the group's end repeat its last. */
template <typename Memory>
DEVICE void pick_rows(const parameters &p, Memory &memory) {
  const picker own;
  memory.template for_tasks<true>([&](const task &t, uint32_t use) {
    if (t.slices == 0)
      return;
    uint32_t picks[TILE_ROWS / SWIZZLE_ROWS];
#pragma unroll
    for (int r = 0; r < TILE_ROWS / SWIZZLE_ROWS; r++)
      picks[r] = p.picks[t.row + min(r * SWIZZLE_ROWS + own.row, t.valid_rows - 1)];
#pragma unroll 1
    for (int i = 0; i < t.slices; i++, use++) {
      const bool is_past = i * SLICE_DEPTH + own.chunk * CHUNK_COLUMNS >= p.source_columns;
      barrier &full = memory.ring.acquire(use);
#pragma unroll
      for (int r = 0; r < TILE_ROWS / SWIZZLE_ROWS; r++)
        own.copy(p, memory.a[memory.ring.stage(use)], 0, r, picks[r], i * SLICE_DEPTH, is_past);
      own.arrive_once_copied(full);
    }
  });
}

/* The next slice's picks are read while this one's copies are issued. */
template <picked_factor PICKS, typename Memory, typename Slice>
DEVICE void pick_terms(const parameters &p, Memory &memory, Slice (&slices)[STAGES]) {
  constexpr int OWN_ROWS = SLICE_DEPTH / SWIZZLE_ROWS;
  const picker own;
  memory.template for_tasks<true>([&](const task &t, uint32_t use) {
    uint32_t picks[OWN_ROWS], next[OWN_ROWS];
    const auto position = [&](int i, int r) {
      return t.first_term + i * SLICE_DEPTH + r * SWIZZLE_ROWS + own.row;
    };
    const auto read_picks = [&](int i) {
#pragma unroll
      for (int r = 0; r < OWN_ROWS; r++)
        next[r] = i < t.slices ? p.picks[t.a_matrix + max(position(i, r), 0)] : 0;
    };
    read_picks(0);
#pragma unroll 1
    for (int i = 0; i < t.slices; i++, use++) {
#pragma unroll
      for (int r = 0; r < OWN_ROWS; r++)
        picks[r] = next[r];
      read_picks(i + 1);
      barrier &full = memory.ring.acquire(use);
#pragma unroll
      for (int n = 0; n < OWN_ROWS * Slice::PANELS; n++)
        own.copy(p, slices[memory.ring.stage(use)], n % Slice::PANELS, n / Slice::PANELS,
                 picks[n / Slice::PANELS], PICKS == PICKS_A ? t.row : t.column,
                 position(i, n / Slice::PANELS) < 0);
      own.arrive_once_copied(full);
    }
  });
}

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

template <typename Out>
DEVICE void write_strip(out_panel &panel, const accumulator<TILE_COLUMNS> &sums, int first_column) {
  if constexpr (is_half<Out>) {
    fragment<Out, PANEL_COLUMNS> rounded;
    rounded.round(sums, first_column);
    rounded.store(panel, 0);
  } else {
#pragma unroll
    for (int i = 0; i < ROW_CHUNKS; i++) {
      const int row = thread_row() + i % 2 * SWIZZLE_ROWS;
      const int chunk = i / 2 * 2 + lane_index() % QUAD_LANES / 2;
      const float(&pair)[2] = sums.value[first_column / CHUNK_COLUMNS + i / 2][i % 2];
      ((float2 *)&panel.chunks[0][row][chunk ^ row % SWIZZLE_ROWS])[lane_index() % 2] = {pair[0],
                                                                                         pair[1]};
    }
  }
}

template <typename Out>
DEVICE void store_tile(const parameters &p, const task &t, out_panel (&panels)[OUT_STAGES],
                       const accumulator<TILE_COLUMNS> &sums) {
  constexpr int COLUMNS = PANEL_ROW_BYTES / sizeof(Out);
  const int row = threadIdx.x / WARP_THREADS * WARP_ROWS;
  const int valid_rows = uniform(t.valid_rows - row);
  if (valid_rows <= 0)
    return;
#pragma unroll
  for (int i = 0; i < TILE_COLUMNS / COLUMNS; i++) {
    reclaim_strips<OUT_STAGES - 1>();
    write_strip<Out>(panels[i % OUT_STAGES], sums, i * COLUMNS);
    send_strip(p, panels[i % OUT_STAGES], t.out_row + row, valid_rows,
               (int64_t)t.column * sizeof(Out) + i * PANEL_ROW_BYTES);
  }
}

/* A warpgroup with no rows in a tile leaves the tensor cores to the other. */
template <typename T, inner_dimension A_INNER, inner_dimension B_INNER>
DEVICE void multiply_tiles(const parameters &p, block_memory<A_INNER, B_INNER> &memory, int half) {
  memory.template for_tasks<true>([&](const task &t, uint32_t use) {
    if (uniform(t.valid_rows) <= half * GROUP_ROWS) {
      for (int i = 0; i < t.slices; i++)
        memory.ring.wait(use + i).arrive_warp();
      return;
    }
    accumulator<TILE_COLUMNS> sums;
    sums.clear();
    sums.pin();
#pragma unroll 1
    for (int i = 0; i < t.slices; i++, use++) {
      const auto a = summed<A_INNER>(memory.a[memory.ring.stage(use)], half * GROUP_ROWS);
      const auto b = summed<B_INNER>(memory.b[memory.ring.stage(use)]);
      memory.ring.wait(use);
      begin_product();
#pragma unroll
      for (int step = 0; step < SLICE_DEPTH / STEP_DEPTH; step++)
        multiply_step<T, TILE_COLUMNS, true, A_INNER, B_INNER>(sums, a.descriptor(step),
                                                               b.descriptor(step));
      commit_product();
      finish_products<1>();
      if (i > 0)
        memory.ring.release(use - 1);
    }
    finish_products<0>(sums);
    if (t.slices > 0)
      memory.ring.release(use - 1);
    if (A_INNER == OVER_ROWS && p.is_wide)
      store_tile<float>(p, t, memory.panels[half], sums);
    else
      store_tile<T>(p, t, memory.panels[half], sums);
  });
  reclaim_strips<0>();
}

template <typename T, inner_dimension A_INNER, inner_dimension B_INNER, picked_factor PICKS>
__global__ void __launch_bounds__(launch_bound(BLOCK_THREADS), 1)
    grouped_kernel(const __grid_constant__ parameters p) {
  if constexpr (COMPILING_FOR_HOPPER) {
    auto &memory = shared_memory<block_memory<A_INNER, B_INNER>>();
    const int warp = uniform((int)threadIdx.x / WARP_THREADS);
    if (threadIdx.x == 0) {
      memory.ring.initialize(1 + (PICKS ? PICKING_THREADS : 0), MULTIPLYING_WARPS);
      memory.queue.initialize(1, MULTIPLYING_WARPS + 1 + (PICKS ? PICKING_WARPS : 0));
      fence_shared_for_async();
    }
    __syncthreads();
    await_earlier_kernels();
    if (warp < MULTIPLYING_WARPS) {
      grow_registers<MULTIPLYING_REGISTERS>();
      multiply_tiles<T>(p, memory, warp / GROUP_WARPS);
    } else {
      shrink_registers<LOADING_REGISTERS>();
      if (warp == DRAWING_WARP) {
        if (is_elected())
          draw_tasks<A_INNER == OVER_ROWS>(p, memory);
      } else if (warp == COPYING_WARP) {
        if (is_elected())
          copy_slices<PICKS>(p, memory);
      } else if constexpr (PICKS != PICKS_NONE) {
        if constexpr (A_INNER == OVER_COLUMNS)
          pick_rows(p, memory);
        else if constexpr (PICKS == PICKS_A)
          pick_terms<PICKS>(p, memory, memory.a);
        else
          pick_terms<PICKS>(p, memory, memory.b);
        asm volatile("cp.async.wait_all;" ::: "memory");
      }
    }
  }
}

} // namespace hopper::grouped

#endif
