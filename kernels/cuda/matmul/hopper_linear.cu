/* A linear layer with its bias and activation, and the gradient that comes back to an activation
 * through the layer after it. With few terms, such an epilogue takes long beside the product. So
 * the warpgroups take turns: one multiplies a whole tile while the other finishes its last. */
#include "kernels/cuda/matmul/hopper_core.cuh"

#include "kernels/map_math.h"

namespace hopper::gemm {
namespace {

constexpr int COLUMNS = 128;
constexpr int STAGES = 5;
constexpr int BANDS = TILE_ROWS / GROUP_ROWS;

/* A warp has 16 rows in each band of a tile, and moves them to and from memory on its own. */
using strip = tile<WARP_ROWS, COLUMNS>;

using a_slice = slice<OVER_COLUMNS, TILE_ROWS>;
template <bool BACKWARD>
using b_slice = slice<BACKWARD ? OVER_ROWS : OVER_COLUMNS, COLUMNS>;

template <bool BACKWARD>
struct linear_memory {
  slice_ring<a_slice, b_slice<BACKWARD>, COLUMNS, STAGES> ring;
  strip strips[GROUPS * GROUP_WARPS][BANDS];
  pipeline<STAGES> turns;
  barrier may_multiply[GROUPS], loaded[GROUPS * GROUP_WARPS];
};

template <typename T>
struct warp_strips {
  strip (&strips)[BANDS];
  int row, column;

  template <typename Copy>
  DEVICE void each_panel(int band, Copy copy) const {
#pragma unroll
    for (int p = 0; p < strip::PANELS; p++)
      copy(shared_address(strips[band].chunks[p]), column + p * PANEL_COLUMNS,
           row + band * GROUP_ROWS);
  }

  /* Where this lane's row of chunks c and c + 1 lies, for ldmatrix and stmatrix. */
  DEVICE uint32_t address(int band, int c) const {
    constexpr int PANEL_CHUNKS = PANEL_COLUMNS / CHUNK_COLUMNS;
    const int swizzle = lane_index() / WARP_ROWS ^ lane_index() % SWIZZLE_ROWS;
    return shared_address(&strips[band].chunks[c / PANEL_CHUNKS][lane_index() % WARP_ROWS]
                                              [c % PANEL_CHUNKS ^ swizzle]);
  }

  /* Waits until all but the latest PENDING strips that were sent may be written again. */
  template <int PENDING>
  static DEVICE void reclaim() {
    asm volatile("cp.async.bulk.wait_group.read %0;" ::"n"(PENDING) : "memory");
    __syncwarp();
  }

  DEVICE void request(const CUtensorMap &map, barrier &done) const {
    reclaim<0>();
    if (is_elected()) {
      done.arrive_expecting(sizeof strips);
      for (int band = 0; band < BANDS; band++)
        each_panel(band, [&](uint32_t to, int x, int y) { copy_panel_in(to, map, x, y, done); });
    }
    __syncwarp();
  }

  /* Calls use(chunk, row, column, value) for this thread's elements of a strip. */
  template <typename Use>
  DEVICE void read(int band, Use use) const {
#pragma unroll
    for (int c = 0; c < COLUMNS / CHUNK_COLUMNS; c += 2) {
      packed<T, CHUNK_COLUMNS> raw;
      uint4 &words = *(uint4 *)&raw;
      asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                   : "=r"(words.x), "=r"(words.y), "=r"(words.z), "=r"(words.w)
                   : "r"(address(band, c))
                   : "memory");
      float values[CHUNK_COLUMNS];
      unpack(raw, values);
#pragma unroll
      for (int i = 0; i < CHUNK_COLUMNS; i++)
        use(c + i / 4, i / 2 % 2, i % 2, values[i]);
    }
  }

  DEVICE void send(const CUtensorMap &map, int band, const accumulator<COLUMNS> &from) const {
    reclaim<BANDS - 1>();
#pragma unroll
    for (int c = 0; c < from.CHUNKS; c += 2)
      store_matrices(address(band, c), round_pair<T>(from.value[c][0]),
                     round_pair<T>(from.value[c][1]), round_pair<T>(from.value[c + 1][0]),
                     round_pair<T>(from.value[c + 1][1]));
    fence_shared_for_async();
    __syncwarp();
    if (is_elected())
      each_panel(band, [&](uint32_t panel, int x, int y) { copy_panel_out(map, x, y, panel); });
    commit_copies_out();
  }
};

/* Calls `body` with the activation as a type, unless there is none. */
template <typename Body>
DEVICE void with_activation(map_function activation, Body body) {
  if (activation == MAP_GELU_TANH)
    body(std::integral_constant<map_function, MAP_GELU_TANH>{});
  else if (activation == MAP_GELU)
    body(std::integral_constant<map_function, MAP_GELU>{});
  else if (activation == MAP_SILU)
    body(std::integral_constant<map_function, MAP_SILU>{});
  else if (activation == MAP_RELU)
    body(std::integral_constant<map_function, MAP_RELU>{});
}

/* GELU's tanh form over x, and its slope. They take fewer instructions than the maps, and their
 * error, though small only in absolute terms, is far below that of rounding to 16 bits. */
DEVICE float gelu_share(float x) {
  constexpr double LINEAR = -4 * INVERSE_SQRT_2PI * LOG2_E;
  const float decay = power_of_two(x * ((float)LINEAR + (float)(LINEAR * 0.044715) * (x * x)));
  return reciprocal_f32(1 + decay);
}

[[maybe_unused]] DEVICE float gelu_slope(float x) {
  const float share = gelu_share(x);
  return fmaf(gelu_gate_f32(x, 3), fmaf(-share, share, share), share);
}

/* The sums start as the bias. */
template <typename T>
DEVICE void start_sums(const arguments &args, int first_column,
                       accumulator<COLUMNS> (&sums)[BANDS]) {
#pragma unroll
  for (int c = 0; c < COLUMNS / CHUNK_COLUMNS; c++) {
    const int column = first_column + c * CHUNK_COLUMNS + thread_column();
    packed<T, 2> raw = {};
    if (args.vector && column < args.n)
      raw = load_packed<2>((const T *)args.vector + column);
#pragma unroll
    for (int i = 0; i < 2 * BANDS; i++)
      unpack(raw, sums[i / 2].value[c][i % 2]);
  }
}

template <typename T>
DEVICE void finish_forward(const arguments &args, const warp_strips<T> &mine,
                           accumulator<COLUMNS> (&sums)[BANDS]) {
  if (args.has_before) {
#pragma unroll
    for (int band = 0; band < BANDS; band++)
      mine.send(args.before, band, sums[band]);
  }
#pragma unroll
  for (int band = 0; band < BANDS; band++) {
    with_activation(args.activation, [&](auto f) {
      sums[band].each([&](float &x, int, int, int) {
        x = f == MAP_GELU_TANH ? x * gelu_share(x) : map_f32(f, x, 0, 0);
      });
    });
    mine.send(args.out, band, sums[band]);
  }
}

template <typename T>
DEVICE void finish_backward(const arguments &args, const warp_strips<T> &mine,
                            accumulator<COLUMNS> (&sums)[BANDS]) {
#pragma unroll
  for (int band = 0; band < BANDS; band++) {
    with_activation(args.activation, [&](auto f) {
      mine.read(band, [&](int c, int row, int column, float before) {
        float &x = sums[band].value[c][row][column];
        x = f == MAP_GELU_TANH ? x * gelu_slope(before) : map_f32(map_slope(f), x, before, 0);
      });
    });
    mine.send(args.out, band, sums[band]);
  }
}

/* A warpgroup has a whole [128, 128] tile, as two bands. It is bound by the tensor cores. */
template <typename T, bool BACKWARD>
__global__ void __launch_bounds__(launch_bound(BLOCK_THREADS), 1)
    linear(const __grid_constant__ arguments args) {
  if constexpr (COMPILING_FOR_HOPPER) {
    auto &memory = shared_memory<linear_memory<BACKWARD>>();
    const int warp = uniform((int)threadIdx.x / WARP_THREADS);
    const int group = warp / GROUP_WARPS;
    if (threadIdx.x < GROUPS)
      memory.may_multiply[threadIdx.x].initialize(GROUP_WARPS);
    if (threadIdx.x < GROUPS * GROUP_WARPS)
      memory.loaded[threadIdx.x].initialize(1);
    memory.ring.open(memory.turns, GROUP_WARPS);
    const auto work = [&](tile_place place, int number) {
      const warp_strips<T> mine = {memory.strips[warp],
                                   place.row * TILE_ROWS + warp % GROUP_WARPS * WARP_ROWS,
                                   place.column * COLUMNS};
      accumulator<COLUMNS> sums[BANDS];
      start_sums<T>(args, mine.column, sums);
      sums[0].pin();
      sums[1].pin();
      if (BACKWARD)
        mine.request(args.before, memory.loaded[warp]);
      const auto start = [&](uint32_t a, uint32_t b, int step) {
#pragma unroll
        for (int band = 0; band < BANDS; band++)
          multiply_step<T, COLUMNS, true, OVER_COLUMNS, BACKWARD ? OVER_ROWS : OVER_COLUMNS>(
              sums[band], a_slice::descriptor(a, step, band * GROUP_ROWS),
              b_slice<BACKWARD>::descriptor(b, step));
      };
      if (number > 0)
        memory.may_multiply[group].wait((number - 1) / GROUPS % 2);
      memory.ring.multiply(
          memory.turns, number, args.slices, start, [](uint32_t, int) {},
          [&] { memory.may_multiply[1 - group].arrive_warp(); });
      sums[0].pin();
      sums[1].pin();
      if (BACKWARD) {
        memory.loaded[warp].wait(number / GROUPS % 2);
        finish_backward<T>(args, mine, sums);
      } else {
        finish_forward<T>(args, mine, sums);
      }
    };
    if (group < GROUPS)
      for_tiles(args, group, GROUPS, work);
    else
      memory.ring.fill(memory.turns, args);
    warp_strips<T>::template reclaim<0>();
    cluster_synchronize(); /* others may still be releasing this block's stages */
  }
}

template <bool BACKWARD>
variant variant_for(gt_dtype dtype) {
  return {dtype == GT_F16 ? linear<f16, BACKWARD> : linear<bf16, BACKWARD>,
          sizeof(linear_memory<BACKWARD>), COLUMNS, PANEL_COLUMNS};
}

} // namespace

variant linear_variant(gt_dtype dtype, bool backward) {
  return backward ? variant_for<true>(dtype) : variant_for<false>(dtype);
}

} // namespace hopper::gemm
