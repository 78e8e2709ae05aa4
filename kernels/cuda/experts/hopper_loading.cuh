/* The warpgroup that draws a block's tiles and fills its ring (hopper_kernel.cuh). */
#ifndef KERNELS_CUDA_EXPERTS_HOPPER_LOADING_CUH
#define KERNELS_CUDA_EXPERTS_HOPPER_LOADING_CUH

#include "kernels/cuda/experts/hopper_block.cuh"

namespace hopper::grouped {

/* A ticket stands for two tiles, one above the other. Where the lower would be empty, the cluster
 * takes two side by side in its place, and so every other ticket is void. */
template <bool OVER_TERMS>
DEVICE bool task_of(const parameters &p, uint32_t ticket, task &own) {
  const group_tile t = p.table.at(ticket);
  const int rows = OVER_TERMS ? p.matrix_rows : t.size;
  const bool is_tall = rows - t.row * CLUSTER_ROWS > TILE_ROWS;
  const int row = t.row * CLUSTER_ROWS + (is_tall ? rank_in_cluster() * TILE_ROWS : 0);
  own.column = (t.column + (is_tall ? 0 : rank_in_cluster())) * TILE_COLUMNS;
  own.valid_rows = rows - row;
  own.shares_b = is_tall;
  if (OVER_TERMS) {
    own.slices = (t.size + SLICE_DEPTH - 1) / SLICE_DEPTH;
    own.first_term = t.size - own.slices * SLICE_DEPTH;
    own.row = row;
    own.a_matrix = own.b_matrix = t.begin;
    own.out_row = t.group * p.matrix_rows + row;
  } else {
    own.slices = t.group < 0 ? 0 : p.slices;
    own.first_term = own.a_matrix = 0;
    own.row = own.out_row = t.begin + row;
    own.b_matrix = t.group;
  }
  return is_tall || t.column % CLUSTER_BLOCKS == 0;
}

template <typename Memory>
DEVICE void send_ticket(Memory &memory, uint32_t number, uint64_t ticket) {
  const barrier &full = memory.mail.acquire(number);
  asm volatile("st.async.shared::cluster.mbarrier::complete_tx::bytes.b64 [%0], %1, [%2];" ::"r"(
                   address_in_block(&memory.tickets[memory.mail.stage(number)], 1)),
               "l"(ticket), "r"(address_in_block(&full, 1))
               : "memory");
}

template <typename Memory>
DEVICE uint32_t receive_ticket(Memory &memory, uint32_t number) {
  const uint32_t stage = memory.mail.stage(number);
  memory.mail.full[stage].arrive_expecting(sizeof memory.tickets[0]);
  const barrier &empty = memory.mail.wait(number);
  const uint32_t ticket = (uint32_t)memory.tickets[stage];
  asm volatile("mbarrier.arrive.release.cluster.shared::cluster.b64 _, [%0];" ::"r"(
                   address_in_block(&empty, 0))
               : "memory");
  return ticket;
}

template <bool OVER_TERMS, typename Memory>
DEVICE void draw_tasks(const parameters &p, Memory &memory) {
  const uint32_t count = p.table.count<uint32_t>();
  for (uint32_t number = 0, ticket = 0; number == 0 || ticket < count; number++) {
    barrier &written = memory.queue.acquire(number);
    task &own = memory.tasks[memory.queue.stage(number)];
    do
      ticket = rank_in_cluster() ? receive_ticket(memory, number) : atomicAdd(p.table.drawn, 1);
    while (ticket < count && !task_of<OVER_TERMS>(p, ticket, own));
    if (rank_in_cluster() == 0)
      send_ticket(memory, number, ticket);
    if (ticket >= count)
      own.slices = -1;
    written.arrive();
  }
}

/* Copies a task's slices of one factor. If that is SHARED, each block copies half of it to both. */
template <inner_dimension INNER, bool SHARED, typename Slice>
DEVICE void copy_task(pipeline<STAGES> &ring, Slice (&slices)[STAGES], const CUtensorMap &map,
                      const task &t, uint32_t use, int first, int matrix) {
  constexpr int BOX_BYTES = BOX_SIDE * BOX_SIDE * HALF_BYTES;
  constexpr int BOXES = sizeof(Slice) / BOX_BYTES / (SHARED ? CLUSTER_BLOCKS : 1);
  constexpr uint16_t BOTH_BLOCKS = (1 << CLUSTER_BLOCKS) - 1;
  const int first_box = SHARED ? rank_in_cluster() * BOXES : 0;
#pragma unroll 1
  for (int i = 0; i < t.slices; i++, use++) {
    const int term = t.first_term + i * SLICE_DEPTH;
    barrier &full = ring.acquire(use);
    full.arrive_expecting(sizeof(Slice));
#pragma unroll
    for (int box = 0; box < BOXES; box++) {
      const uint32_t to = shared_address(&slices[ring.stage(use)]) + (first_box + box) * BOX_BYTES;
      const int outer = first + (first_box + box) * BOX_SIDE;
      const int x = INNER == OVER_ROWS ? outer : term, y = INNER == OVER_ROWS ? term : outer;
      if constexpr (SHARED)
        asm volatile("cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes"
                     ".multicast::cluster [%0], [%1, {%3, %4, %5}], [%2], %6;" ::"r"(to),
                     "l"(&map), "r"(shared_address(&full)), "r"(x), "r"(y), "r"(matrix),
                     "h"(BOTH_BLOCKS)
                     : "memory");
      else
        asm volatile("cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes"
                     " [%0], [%1, {%3, %4, %5}], [%2];" ::"r"(to),
                     "l"(&map), "r"(shared_address(&full)), "r"(x), "r"(y), "r"(matrix)
                     : "memory");
    }
  }
}

/* The whole warp calls this, and one of its threads does the work. */
template <bool IS_B, inner_dimension INNER, typename Memory, typename Slice>
DEVICE void copy_factor(const CUtensorMap &map, Memory &memory, Slice (&slices)[STAGES]) {
  if (!is_elected())
    return;
  memory.template for_tasks<false>([&](const task &t, uint32_t use) {
    const int first = IS_B ? t.column : t.row, matrix = IS_B ? t.b_matrix : t.a_matrix;
    if (t.shares_b == IS_B)
      copy_task<INNER, true>(memory.ring, slices, map, t, use, first, matrix);
    else
      copy_task<INNER, false>(memory.ring, slices, map, t, use, first, matrix);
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

} // namespace hopper::grouped

#endif
