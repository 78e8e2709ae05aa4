/* What our own matrix products on Hopper share.
 *
 * A block stays resident and takes one [128, COLUMNS] tile of the result after another. A thread
 * for each factor copies its slices into a ring, from which two warpgroups multiply. The blocks of
 * a cluster have neighbouring tiles. Those that need the same slice each copy a part of it to all.
 */
#ifndef KERNELS_CUDA_MATMUL_HOPPER_CORE_CUH
#define KERNELS_CUDA_MATMUL_HOPPER_CORE_CUH

#include "kernels/cuda/hopper/copies.cuh"
#include "kernels/cuda/hopper/wgmma.cuh"
#include "kernels/cuda/matmul/product.h"

namespace hopper::gemm {

constexpr int GROUPS = 2;
constexpr int TILE_ROWS = GROUPS * GROUP_ROWS;
constexpr int SLICE_DEPTH = 64;
constexpr int MULTIPLYING_THREADS = GROUPS * GROUP_THREADS;
constexpr int BLOCK_THREADS = MULTIPLYING_THREADS + 2 * WARP_THREADS;
/* Clusters go down a band this many wide, so that what they share stays in L2. */
constexpr int BAND_CLUSTERS = 24;

/* Everything that one of the kernels is told. */
struct arguments {
  CUtensorMap a, b, out, before; /* `before` is the activation's input */
  void *out_data, *vector;       /* the bias, or its gradient */
  gt_dtype out_dtype, vector_dtype;
  int m, n, slices;
  int cluster_rows, cluster_columns; /* in blocks */
  int down, across;                  /* the result's size, in the tiles of whole clusters */
  map_function activation;
  bool accumulate, has_before;
};

/* A kernel, and what the host must know of it. */
struct variant {
  void (*kernel)(arguments);
  int shared_bytes;
  int columns, b_panel;
};

variant linear_variant(gt_dtype dtype, bool backward);
variant gradient_variant(gt_dtype dtype, int index);
constexpr int GRADIENT_VARIANTS = 3;

/* The blocks of a cluster that need the same slice of a factor. */
struct sharers {
  int own_row; /* where this block's part of a slice begins */
  bool alone;
  uint16_t ranks;
};

/* SLICE_DEPTH terms of EXTENT rows of a, or columns of b, in swizzled panels of PANEL elements. */
template <inner_dimension INNER, int EXTENT, int PANEL = PANEL_COLUMNS>
struct alignas(SWIZZLE_BYTES) slice {
  static constexpr int ROWS = INNER == OVER_ROWS ? SLICE_DEPTH : EXTENT;
  static constexpr int PANELS = INNER == OVER_ROWS ? (EXTENT + PANEL - 1) / PANEL : 1;
  static constexpr int ROW_BYTES = PANEL * HALF_BYTES;
  uint4 chunks[PANELS][ROWS][PANEL / CHUNK_COLUMNS];

  DEVICE void fetch(const CUtensorMap &map, int first, int term, sharers with, barrier &done) {
    const int row = with.own_row;
    const int x = INNER == OVER_ROWS ? first : term;
    const int y = (INNER == OVER_ROWS ? term : first) + row;
#pragma unroll
    for (int p = 0; p < PANELS; p++) {
      if (with.alone)
        copy_panel_in(shared_address(chunks[p][row]), map, x + p * PANEL, y, done);
      else
        asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes"
                     ".multicast::cluster [%0], [%1, {%3, %4}], [%2], %5;" ::"r"(
                         shared_address(chunks[p][row])),
                     "l"(&map), "r"(shared_address(&done)), "r"(x + p * PANEL), "r"(y),
                     "h"(with.ranks)
                     : "memory");
    }
  }

  /* For one instruction, on the rows of a or the columns of b from `first` on. `start` is the
   * slice's address, in a descriptor's units. */
  static DEVICE uint64_t descriptor(uint32_t start, int step, uint32_t first = 0) {
    const uint32_t bytes = INNER == OVER_ROWS
                               ? (first / PANEL * ROWS + step * STEP_DEPTH) * ROW_BYTES
                               : first * ROW_BYTES + step * STEP_DEPTH * HALF_BYTES;
    return descriptor_at<ROWS, ROW_BYTES>(start, bytes);
  }
};

/* The tile's place, counted in tiles. One past the result's edge computes zeros and stores none. */
struct tile_place {
  int row, column;
};

/* Calls body(place, number) for the block's tiles `first`, `first` + `step`, and so on. */
template <typename Body>
DEVICE void for_tiles(const arguments &args, int first, int step, Body body) {
  for (int number = first;; number += step) {
    const int index = blockIdx.y + number * gridDim.y;
    if (index >= args.down * args.across)
      return;
    const int band_start = index / (BAND_CLUSTERS * args.down) * BAND_CLUSTERS;
    const int width = min(BAND_CLUSTERS, args.across - band_start);
    const int within = index - band_start * args.down;
    body(tile_place{within / width * args.cluster_rows + (int)blockIdx.x % args.cluster_rows,
                    (band_start + within % width) * args.cluster_columns +
                        (int)blockIdx.x / args.cluster_rows},
         number);
  }
}

template <typename A, typename B, int COLUMNS, int STAGES>
struct slice_ring {
  struct stage {
    A a;
    B b;
  } stages[STAGES];

  using guards = pipeline<STAGES>;

  /* Every thread of the cluster calls this, once any other barriers are made. */
  static DEVICE void open(guards &turns, int reading_warps) {
    if (threadIdx.x == 0)
      turns.initialize(2, reading_warps * gridDim.x);
    asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
    cluster_synchronize();
    await_earlier_kernels();
  }

  /* The two warps after the warpgroups call this. A slice lasts only a few hundred cycles, so the
   * loop holds no more than it must. */
  DEVICE void fill(guards &turns, const arguments &args) {
    const int row = blockIdx.x % args.cluster_rows, column = blockIdx.x / args.cluster_rows;
    const auto copy = [&](auto stage::*factor, const CUtensorMap &map, int own, int count,
                          int spacing, auto start_of) {
      using part = std::remove_reference_t<decltype(stages->*factor)>;
      sharers with = {uniform(part::ROWS / count * own), count == 1, 0};
      for (int i = 0; i < count; i++)
        with.ranks |= 1 << (blockIdx.x + (i - own) * spacing);
      if (!is_elected())
        return;
      uint32_t use = 0;
      for_tiles(args, 0, 1, [&](tile_place place, int) {
        for (int i = 0; i < args.slices; i++, use++) {
          barrier &full = turns.acquire(use);
          full.arrive_expecting(sizeof(part));
          (stages[turns.stage(use)].*factor)
              .fetch(map, start_of(place), i * SLICE_DEPTH, with, full);
        }
      });
    };
    if (uniform(threadIdx.x / WARP_THREADS) % 2)
      copy(&stage::a, args.a, column, args.cluster_columns, args.cluster_rows,
           [](tile_place place) { return place.row * TILE_ROWS; });
    else
      copy(&stage::b, args.b, row, args.cluster_rows, 1,
           [](tile_place place) { return place.column * COLUMNS; });
  }

  /* Multiplies the block's tile of that number. `start(a, b, step)` issues one step's products.
   * `meanwhile(a, half)` is called twice for each slice while they run, and `issued` after the
   * last. The tensor cores queue little, so the other work is cut small and spread between the
   * steps. */
  template <typename Start, typename Meanwhile, typename Issued>
  DEVICE void multiply(guards &turns, int number, int slices, Start start, Meanwhile meanwhile,
                       Issued issued) {
    constexpr int STEPS = SLICE_DEPTH / STEP_DEPTH;
    const uint32_t use = (uint32_t)number * slices;
    const uint32_t ring = uniform(shared_address(stages));
    const uint32_t full = ring + (shared_address(turns.full) - shared_address(stages));
    const uint32_t units = descriptor_start(ring);
    /* A lane for each block of the cluster tells it that this warp has read a stage. */
    const bool tells = lane_index() < gridDim.x;
    const uint32_t empty = address_in_block(turns.empty, tells ? lane_index() : 0);
    uint32_t at = use % STAGES, parity = use / STAGES % 2, before = 0;
#pragma unroll 1
    for (int i = 0; i < slices; i++) {
      const uint32_t a = units + at * (sizeof(stage) / DESCRIPTOR_UNIT);
      const auto start_half = [&](int half) {
        begin_product();
#pragma unroll
        for (int step = half * STEPS / 2; step < (half + 1) * STEPS / 2; step++)
          start(a, a + sizeof(A) / DESCRIPTOR_UNIT, step);
        commit_product();
      };
      wait_at(full + at * sizeof(barrier), parity);
      start_half(0);
      finish_products<1>();
      arrive_at(empty + before * sizeof(barrier), tells && i > 0);
      meanwhile(ring + at * sizeof(stage), 0);
      start_half(1);
      meanwhile(ring + at * sizeof(stage), 1);
      before = at;
      at = at + 1 == STAGES ? 0 : at + 1;
      parity ^= at == 0;
    }
    issued();
    finish_products<0>();
    arrive_at(empty + before * sizeof(barrier), tells);
  }
};

} // namespace hopper::gemm

#endif
