/* A linear layer's weight and bias gradients in one pass over dy. */
#include "kernels/cuda/matmul/hopper_core.cuh"

namespace hopper::gemm {
namespace {

constexpr int RING_BYTES = 224 << 10;
/* Half a warp sums each chunk of 8 columns of dy. */
constexpr int SUMMING_LANES = GROUP_THREADS * CHUNK_COLUMNS / GROUP_ROWS;

using dy_slice = slice<OVER_ROWS, TILE_ROWS>;

template <int COLUMNS, int PANEL>
struct gradient_memory {
  using x_slice = slice<OVER_ROWS, COLUMNS, PANEL>;
  static constexpr int STAGES = RING_BYTES / (sizeof(dy_slice) + sizeof(x_slice));
  slice_ring<dy_slice, x_slice, COLUMNS, STAGES> ring;
  pipeline<STAGES> turns;
};

/* Adds this lane's rows of half a slice. */
template <typename T>
DEVICE void add_rows(float (&sums)[CHUNK_COLUMNS], uint32_t first) {
#pragma unroll
  for (int row = 0; row < SLICE_DEPTH / 2; row += SUMMING_LANES) {
    float values[CHUNK_COLUMNS];
    load_vector((const T *)__cvta_shared_to_generic(first + row * PANEL_ROW_BYTES), values);
#pragma unroll
    for (int i = 0; i < CHUNK_COLUMNS; i++)
      sums[i] += values[i];
  }
}

template <typename Out, int COLUMNS>
DEVICE void store_weight(const arguments &args, accumulator<COLUMNS> &sums, int first_row,
                         int first_column) {
  const int row = first_row + thread_row(), column = first_column + thread_column();
#pragma unroll
  for (int half = 0; half < 2; half++) {
    const int own_row = row + half * SWIZZLE_ROWS;
    const int chunks = own_row < args.m ? (args.n - first_column) / CHUNK_COLUMNS : 0;
    Out *to = (Out *)args.out_data + (int64_t)own_row * args.n + column;
    if (std::is_same_v<Out, float> && args.accumulate) {
#pragma unroll
      for (int c = 0; c < sums.CHUNKS; c++)
        if (c < chunks)
          asm volatile("red.global.add.v2.f32 [%0], {%1, %2};" ::"l"(to + c * CHUNK_COLUMNS),
                       "f"(sums.value[c][half][0]), "f"(sums.value[c][half][1])
                       : "memory");
    } else {
#pragma unroll
      for (int c = 0; c < sums.CHUNKS; c++)
        if (c < chunks)
          store_vector(to + c * CHUNK_COLUMNS, sums.value[c][half]);
    }
  }
}

template <typename T>
DEVICE void store_bias(const arguments &args, const float (&sums)[CHUNK_COLUMNS], int first,
                       bool owns) {
#pragma unroll
  for (int i = 0; i < CHUNK_COLUMNS; i++) {
    const float total = warp_reduce(sums[i], plus{}, SUMMING_LANES);
    if (!owns || threadIdx.x % SUMMING_LANES != 0 || first + i >= args.m)
      continue;
    if (args.vector_dtype == GT_F32)
      ((float *)args.vector)[first + i] = total;
    else
      ((T *)args.vector)[first + i] = convert<T>(total);
  }
}

/* Each warpgroup has 64 rows of the tile, and is bound by the tensor cores. While it waits for them
 * it sums columns of dy. The tiles that are side by side share those columns out. */
template <typename T, int COLUMNS, int PANEL>
__global__ void __launch_bounds__(launch_bound(BLOCK_THREADS), 1)
    weight_gradient(const __grid_constant__ arguments args) {
  if constexpr (COMPILING_FOR_HOPPER) {
    using x_slice = slice<OVER_ROWS, COLUMNS, PANEL>;
    auto &memory = shared_memory<gradient_memory<COLUMNS, PANEL>>();
    const int group = uniform((int)threadIdx.x / GROUP_THREADS);
    const int chunk = threadIdx.x / SUMMING_LANES;
    const int lane = threadIdx.x % SUMMING_LANES;
    const uint32_t own_offset = (group * SLICE_DEPTH + lane) * PANEL_ROW_BYTES +
                                (chunk ^ lane) % SWIZZLE_ROWS * VECTOR_BYTES;
    memory.ring.open(memory.turns, GROUPS * GROUP_WARPS);
    const auto work = [&](tile_place place, int number) {
      const bool owns = args.vector && chunk % (args.across * args.cluster_columns) == place.column;
      float bias[CHUNK_COLUMNS] = {};
      accumulator<COLUMNS> weight;
      weight.clear();
      weight.pin();
      const auto start = [&](uint32_t dy, uint32_t x, int step) {
        multiply_step<T, COLUMNS, true, OVER_ROWS, OVER_ROWS>(
            weight, dy_slice::descriptor(dy, step, group * GROUP_ROWS),
            x_slice::descriptor(x, step));
      };
      const auto sum_columns = [&](uint32_t dy, int half) {
        if (owns)
          add_rows<T>(bias, dy + own_offset + half * SLICE_DEPTH / 2 * PANEL_ROW_BYTES);
        __syncwarp();
      };
      memory.ring.multiply(memory.turns, number, args.slices, start, sum_columns, [] {});
      weight.pin();
      const int first_row = place.row * TILE_ROWS + group * GROUP_ROWS;
      if (args.out_dtype == GT_F32)
        store_weight<float>(args, weight, first_row, place.column * COLUMNS);
      else
        store_weight<T>(args, weight, first_row, place.column * COLUMNS);
      store_bias<T>(args, bias, place.row * TILE_ROWS + chunk * CHUNK_COLUMNS, owns);
    };
    if (group < GROUPS)
      for_tiles(args, 0, 1, work);
    else
      memory.ring.fill(memory.turns, args);
    cluster_synchronize(); /* others may still be releasing this block's stages */
  }
}

template <int COLUMNS, int PANEL>
variant variant_for(gt_dtype dtype) {
  return {dtype == GT_F16 ? weight_gradient<f16, COLUMNS, PANEL>
                          : weight_gradient<bf16, COLUMNS, PANEL>,
          sizeof(gradient_memory<COLUMNS, PANEL>), COLUMNS, PANEL};
}

} // namespace

variant gradient_variant(gt_dtype dtype, int index) {
  const variant all[GRADIENT_VARIANTS] = {variant_for<256, 64>(dtype), variant_for<160, 32>(dtype),
                                          variant_for<128, 64>(dtype)};
  return all[index];
}

} // namespace hopper::gemm
