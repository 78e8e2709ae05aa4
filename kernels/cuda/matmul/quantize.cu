/* A block of threads takes a tile of 128 x 128, and a thread 16 rows of 8 columns. The thread
 * transposes its bytes in registers, so a warp writes runs of 64 bytes to either copy. The bound is
 * memory. Tiles go from last to first, since the last are still in L2 from finding the maximum. */
#include "kernels/cuda/matmul/quantize.h"

#include "kernels/cuda/common/common.cuh"
#include "kernels/cuda/common/enqueue.cuh"

#include <cuda_fp8.h>

namespace {

constexpr int TILE = FP8_BLOCK, THREADS = TILE, HEIGHT = FP8_SIDE_UNIT, WIDTH = 8;
constexpr int LANES_ACROSS = 8;

struct problem {
  const void *in;
  uint8_t *plain, *transposed;
  const float *maximum;
  float *scales;
  int64_t rows, columns;
};

template <fp8_format Format>
DEVICE uint32_t encode_pair(float low, float high) {
  return __nv_cvt_float2_to_fp8x2({low, high}, __NV_SATFINITE,
                                  Format == FP8_E4M3 ? __NV_E4M3 : __NV_E5M2);
}

template <fp8_format Format>
DEVICE float multiplier_of_tensor(const problem &p) {
  const fp8_scaling scaling = fp8_scaling_for(convert<float>(convert<bf16>(*p.maximum)), Format);
  if (p.scales && blockIdx.x == 0 && threadIdx.x == 0)
    *p.scales = scaling.scale;
  return scaling.multiplier;
}

using patch = packed<bf16, WIDTH>[HEIGHT];

template <typename T>
DEVICE void load_patch(patch &values, const T *from, int64_t columns) {
#pragma unroll
  for (int r = 0; r < HEIGHT; r++) {
    if constexpr (std::is_same_v<T, bf16>) {
      copy_packed(&values[r], (const packed<bf16, WIDTH> *)(from + r * columns));
    } else {
      float wide[WIDTH];
      load_vector(from + r * columns, wide);
      values[r] = pack<bf16>(wide);
    }
  }
}

/* Raises the maxima of the tile's rows or columns by this thread's elements. Magnitudes compare as
 * their bits do, and so a NaN wins. */
DEVICE void raise_maxima(uint32_t *maxima, const patch &values, int top, int left, bool of_rows) {
  uint32_t of_column[WIDTH] = {};
#pragma unroll
  for (int r = 0; r < HEIGHT; r++) {
    float x[WIDTH];
    uint32_t of_row = 0;
    unpack(values[r], x);
#pragma unroll
    for (int c = 0; c < WIDTH; c++) {
      of_row = max(of_row, magnitude_bits(x[c]));
      of_column[c] = max(of_column[c], magnitude_bits(x[c]));
    }
    if (of_rows)
      of_row = warp_reduce(of_row, larger{}, LANES_ACROSS);
    if (of_rows && threadIdx.x % LANES_ACROSS == 0)
      atomicMax(&maxima[top + r], of_row);
  }
#pragma unroll
  for (int c = 0; c < WIDTH; c++)
    if (!of_rows)
      atomicMax(&maxima[left + c], of_column[c]);
}

/* Word j of the result has byte j of each of the four. */
DEVICE uint4 transpose_bytes(uint32_t a, uint32_t b, uint32_t c, uint32_t d) {
  const uint32_t ab_low = __byte_perm(a, b, 0x5140), ab_high = __byte_perm(a, b, 0x7362);
  const uint32_t cd_low = __byte_perm(c, d, 0x5140), cd_high = __byte_perm(c, d, 0x7362);
  return {__byte_perm(ab_low, cd_low, 0x5410), __byte_perm(ab_low, cd_low, 0x7632),
          __byte_perm(ab_high, cd_high, 0x5410), __byte_perm(ab_high, cd_high, 0x7632)};
}

/* Writes four columns, from the word that each row has for them. */
DEVICE void store_columns(uint8_t *to, int64_t rows, const uint32_t (&words)[HEIGHT]) {
  uint4 quad[4];
#pragma unroll
  for (int q = 0; q < 4; q++)
    quad[q] = transpose_bytes(words[4 * q], words[4 * q + 1], words[4 * q + 2], words[4 * q + 3]);
  *(uint4 *)to = {quad[0].x, quad[1].x, quad[2].x, quad[3].x};
  *(uint4 *)(to + rows) = {quad[0].y, quad[1].y, quad[2].y, quad[3].y};
  *(uint4 *)(to + 2 * rows) = {quad[0].z, quad[1].z, quad[2].z, quad[3].z};
  *(uint4 *)(to + 3 * rows) = {quad[0].w, quad[1].w, quad[2].w, quad[3].w};
}

/* With ByBlocks there is one copy, and each line of it has a scale in each tile. */
template <typename T, fp8_format Format, bool ByBlocks>
__global__ void __launch_bounds__(THREADS) tile_kernel(const problem p) {
  await_earlier_kernels();
  const unsigned tile = gridDim.x - 1 - blockIdx.x;
  const unsigned across = (unsigned)((p.columns + TILE - 1) / TILE);
  const int64_t tile_row = tile / across, tile_column = tile % across;
  const int warp = threadIdx.x / WARP_THREADS, lane = threadIdx.x % WARP_THREADS;
  const int top = warp / 2 * (TILE / 2) + lane / LANES_ACROSS * HEIGHT;
  const int left = warp % 2 * (TILE / 2) + lane % LANES_ACROSS * WIDTH;
  const int64_t row = tile_row * TILE + top, column = tile_column * TILE + left;
  const bool exists = row < p.rows && column < p.columns;
  patch values = {};
  if (exists)
    load_patch(values, (const T *)p.in + row * p.columns + column, p.columns);

  __shared__ uint32_t maxima[TILE];
  __shared__ float multipliers[TILE];
  float multiplier = 0;
  if constexpr (ByBlocks) {
    maxima[threadIdx.x] = 0;
    __syncthreads();
    raise_maxima(maxima, values, top, left, p.plain != nullptr);
    __syncthreads();
    const fp8_scaling scaling = fp8_scaling_for(__uint_as_float(maxima[threadIdx.x]), Format);
    const int64_t lines = p.plain ? p.rows : p.columns;
    const int64_t line = (p.plain ? tile_row : tile_column) * TILE + threadIdx.x;
    if (line < lines)
      p.scales[(p.plain ? tile_column : tile_row) * lines + line] = scaling.scale;
    multipliers[threadIdx.x] = scaling.multiplier;
    __syncthreads();
  } else {
    multiplier = multiplier_of_tensor<Format>(p);
  }
  if (!exists)
    return;

  uint32_t words[2][HEIGHT];
#pragma unroll
  for (int r = 0; r < HEIGHT; r++) {
    float x[WIDTH];
    unpack(values[r], x);
#pragma unroll
    for (int c = 0; c < WIDTH; c++)
      x[c] *= ByBlocks ? multipliers[p.plain ? top + r : left + c] : multiplier;
    words[0][r] = encode_pair<Format>(x[0], x[1]) | encode_pair<Format>(x[2], x[3]) << 16;
    words[1][r] = encode_pair<Format>(x[4], x[5]) | encode_pair<Format>(x[6], x[7]) << 16;
    if (p.plain)
      *(uint2 *)(p.plain + (row + r) * p.columns + column) = {words[0][r], words[1][r]};
  }
  if (p.transposed) {
    store_columns(p.transposed + column * p.rows + row, p.rows, words[0]);
    store_columns(p.transposed + (column + WIDTH / 2) * p.rows + row, p.rows, words[1]);
  }
}

/* For the shapes and addresses that tiles do not fit. */
template <typename T, fp8_format Format>
__global__ void __launch_bounds__(THREADS) element_kernel(const problem p) {
  await_earlier_kernels();
  const float multiplier = multiplier_of_tensor<Format>(p);
  for (int64_t i = grid_thread(); i < p.rows * p.columns; i += grid_threads()) {
    const float x = convert<float>(convert<bf16>(((const T *)p.in)[i]));
    const uint8_t byte = (uint8_t)encode_pair<Format>(x * multiplier, 0);
    if (p.plain)
      p.plain[i] = byte;
    if (p.transposed)
      p.transposed[i % p.columns * p.rows + i / p.columns] = byte;
  }
}

launch_shape tiles_of(const problem &p) {
  return {blocks_for(ceil_div(p.rows, TILE) * ceil_div(p.columns, TILE)), THREADS};
}

template <typename T, fp8_format Format>
void launch(const problem &p) {
  const int64_t count = p.rows * p.columns;
  if (count > 0 && p.rows % HEIGHT == 0 && p.columns % WIDTH == 0 && is_aligned(p.in) &&
      is_aligned(p.plain) && is_aligned(p.transposed))
    enqueue(tile_kernel<T, Format, false>, tiles_of(p), p);
  else
    enqueue(element_kernel<T, Format>, {blocks_for(max64(count, 1), THREADS), THREADS}, p);
}

template <typename T>
void launch(const problem &p, fp8_format format) {
  format == FP8_E4M3 ? launch<T, FP8_E4M3>(p) : launch<T, FP8_E5M2>(p);
}

} // namespace

void cuda_quantize(const quantize_args *args) {
  const array *in = args->in;
  const problem p = {in->data,
                     args->plain ? (uint8_t *)args->plain->data : nullptr,
                     args->transposed ? (uint8_t *)args->transposed->data : nullptr,
                     args->maximum,
                     args->scale,
                     in->shape.dims[0],
                     in->shape.dims[1]};
  in->dtype == GT_F32 ? launch<float>(p, args->format) : launch<bf16>(p, args->format);
}

void cuda_quantize_blocks(const array *factor, fp8_format format, void *bytes, float *scales) {
  const bool is_plain = array_is_dense(factor);
  const problem p = {factor->data,
                     is_plain ? (uint8_t *)bytes : nullptr,
                     is_plain ? nullptr : (uint8_t *)bytes,
                     nullptr,
                     scales,
                     factor->shape.dims[!is_plain],
                     factor->shape.dims[is_plain]};
  enqueue(format == FP8_E4M3 ? tile_kernel<bf16, FP8_E4M3, true>
                             : tile_kernel<bf16, FP8_E5M2, true>,
          tiles_of(p), p);
}
