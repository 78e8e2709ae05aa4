/* Pooling. A block takes a row of its output, and a thread a vector of channels in some of that
 * row's pixels. For the gradient a thread takes a square patch of input pixels and gathers from the
 * windows over it, so it needs no atomics. Overlapping windows are read from the cache, which
 * leaves both kernels bound by their comparisons more than by memory. */
#include "kernels/cuda/common/channel_vectors.cuh"
#include "kernels/cuda/common/enqueue.cuh"
#include "kernels/pooling.h"

namespace {

constexpr int POOL_THREADS = 128;
constexpr int WINDOW_BATCH = 3; /* the loads that a thread has in flight */
constexpr int PATCH = 2;

struct pool_job {
  pool_axis rows, columns;
  int64_t images, channels;
  int lane_bits; /* a pixel has 2^lane_bits threads */
  void *places;
  bool maximum, wide_places;
};

/* A maximum with no dilation, and places of one byte. */
bool is_plain(const pool_job &job) {
  return job.maximum && !job.wide_places && job.rows.dilation == 1 && job.columns.dilation == 1;
}

/* Tells the compiler that the job is plain, if it is. */
template <bool PLAIN>
DEVICE pool_job specialised(pool_job job) {
  if (PLAIN) {
    job.maximum = true;
    job.wide_places = false;
    job.rows.dilation = job.columns.dilation = 1;
    __builtin_assume(job.rows.size > 0 && job.columns.size > 0);
  }
  return job;
}

/* Calls body(image, row) for each of this block's rows. */
template <typename Body>
DEVICE void each_row(const pool_job &job, int rows, Body body) {
  await_earlier_kernels();
  for (int64_t image = blockIdx.z; image < job.images; image += gridDim.z)
    for (int row = blockIdx.y; row < rows; row += gridDim.y)
      body(image, row);
}

/* Calls body(column, channel) for each of this thread's vectors in a row. */
template <int N, typename Body>
DEVICE void each_vector(const pool_job &job, int columns, Body body) {
  const int lanes = 1 << job.lane_bits;
  const int step = gridDim.x * POOL_THREADS >> job.lane_bits;
  for (int column = (int)grid_thread() >> job.lane_bits; column < columns; column += step)
    for (int64_t channel = (threadIdx.x & (lanes - 1)) * N; channel < job.channels;
         channel += lanes * N)
      body(column, channel);
}

template <typename T, int N, typename C>
DEVICE void take_row(const pool_job &job, const T *line, pool_window columns, int row,
                     C (&result)[N], int (&places)[N]) {
  const int64_t step = job.columns.dilation * job.channels;
#pragma unroll 1
  for (int first = columns.first; first < columns.end; first += WINDOW_BATCH) {
    packed<T, N> held[WINDOW_BATCH];
#pragma unroll
    for (int k = 0; k < WINDOW_BATCH; k++)
      if (first + k < columns.end)
        held[k] = load_packed<N>(line + (first + k) * step);
#pragma unroll
    for (int k = 0; k < WINDOW_BATCH && first + k < columns.end; k++) {
      C x[N];
      unpack(held[k], x);
      const int place = row * job.columns.size + first + k;
      if (job.maximum) {
#pragma unroll
        for (int i = 0; i < N; i++) {
          const bool wins = x[i] > result[i] || x[i] != x[i];
          result[i] = wins ? x[i] : result[i];
          places[i] = wins ? place : places[i];
        }
      } else {
#pragma unroll
        for (int i = 0; i < N; i++)
          result[i] += x[i];
      }
    }
  }
}

template <typename T, int N, bool PLAIN>
__global__ __launch_bounds__(POOL_THREADS) void pool_kernel(pool_job given, T *out, const T *in) {
  const pool_job job = specialised<PLAIN>(given);
  using C = compute_type<T>;
  each_row(job, job.rows.out, [&](int64_t image, int row) {
    const pool_window rows = pool_window_at(&job.rows, row);
    const int64_t line = job.columns.in * job.channels;
    each_vector<N>(job, job.columns.out, [&](int column, int64_t channel) {
      const pool_window columns = pool_window_at(&job.columns, column);
      const T *corner =
          in + (image * job.rows.in + rows.start) * line + columns.start * job.channels + channel;
      C result[N];
      int places[N];
#pragma unroll
      for (int i = 0; i < N; i++) {
        result[i] = job.maximum ? -INFINITY : 0;
        places[i] = rows.first * job.columns.size + columns.first;
      }
      for (int r = rows.first; r < rows.end; r++)
        take_row(job, corner + r * job.rows.dilation * line, columns, r, result, places);
      if (!job.maximum) {
        const C share = 1 / (C(rows.divisor) * C(columns.divisor));
#pragma unroll
        for (int i = 0; i < N; i++)
          result[i] *= share;
      }
      const int64_t at =
          ((image * job.rows.out + row) * job.columns.out + column) * job.channels + channel;
      store_vector(out + at, result);
      if (job.wide_places)
        store_vector((int *)job.places + at, places);
      else if (job.places)
        store_vector((uint8_t *)job.places + at, places);
    });
  });
}

/* How a window meets the PATCH positions from `first` on: which of its elements each is, or -1. */
struct overlap {
  int places[PATCH], divisor;

  DEVICE overlap(const pool_axis &axis, int first, int out, bool maximum) {
    const pool_window window = maximum ? pool_window{out * axis.stride - axis.padding, 0, axis.size}
                                       : pool_window_at(&axis, out);
    divisor = window.divisor;
#pragma unroll
    for (int i = 0; i < PATCH; i++) {
      int place = first + i - window.start;
      if (axis.dilation > 1)
        place = place % axis.dilation ? -1 : place / axis.dilation;
      places[i] = place < window.end ? place : -1;
    }
  }
};

DEVICE pool_range windows_over_patch(const pool_axis &axis, int first) {
  return {pool_windows_over(&axis, max(first, 0)).first,
          pool_windows_over(&axis, min(first + PATCH, axis.in) - 1).end};
}

/* A window's gradient, and for a maximum which of its elements gets that. */
template <typename T, int N>
struct window_gradient {
  packed<T, N> values;
  packed<uint8_t, N> places;

  DEVICE void load(const pool_job &job, const T *dout, int64_t at) {
    values = load_packed<N>(dout + at);
    if (job.maximum && !job.wide_places)
      places = load_packed<N>((const uint8_t *)job.places + at);
  }

  template <typename C>
  DEVICE void add_to(const pool_job &job, int64_t at, const overlap &down, const overlap &across,
                     C (&sums)[PATCH][PATCH][N]) const {
    C terms[N];
    int chosen[N];
    unpack(values, terms);
    unpack(places, chosen);
    if (job.wide_places)
      load_vector((const int *)job.places + at, chosen);
    if (!job.maximum) {
      const C share = 1 / (C(down.divisor) * C(across.divisor));
#pragma unroll
      for (int i = 0; i < N; i++) {
        terms[i] *= share;
        chosen[i] = 0;
      }
    }
#pragma unroll
    for (int pixel = 0; pixel < PATCH * PATCH; pixel++) {
      const int r = pixel / PATCH;
      const int c = pixel % PATCH;
      if (down.places[r] < 0 || across.places[c] < 0)
        continue;
      const int place = job.maximum ? down.places[r] * job.columns.size + across.places[c] : 0;
#pragma unroll
      for (int i = 0; i < N; i++)
        if (chosen[i] == place)
          sums[r][c][i] += terms[i];
    }
  }
};

/* Adds the windows over a patch, with a square of BATCH by BATCH in flight. `image` is the element
 * of their first channel in the first window of the image. */
template <int BATCH, typename T, int N, typename C>
DEVICE void gather_patch(const pool_job &job, const T *dout, int64_t image, int top, int left,
                         pool_range rows, C (&sums)[PATCH][PATCH][N]) {
  const pool_range columns = windows_over_patch(job.columns, left);
  const int64_t line = job.columns.out * job.channels;
#pragma unroll 1
  for (int row = rows.first; row < rows.end; row += BATCH) {
#pragma unroll 1
    for (int column = columns.first; column < columns.end; column += BATCH) {
      const int64_t corner = image + row * line + column * job.channels;
      const auto each_window = [&](auto visit) {
#pragma unroll
        for (int k = 0; k < BATCH * BATCH; k++)
          if (row + k / BATCH < rows.end && column + k % BATCH < columns.end)
            visit(k, corner + k / BATCH * line + k % BATCH * job.channels);
      };
      window_gradient<T, N> held[BATCH * BATCH] = {};
      each_window([&](int k, int64_t at) { held[k].load(job, dout, at); });
      each_window([&](int k, int64_t at) {
        held[k].add_to(job, at, overlap(job.rows, top, row + k / BATCH, job.maximum),
                       overlap(job.columns, left, column + k % BATCH, job.maximum), sums);
      });
    }
  }
}

/* Patches are aligned as the windows are, so that the fewest windows reach over each. */
__host__ __device__ int patches_along(const pool_axis &axis) {
  return (axis.in + axis.padding % PATCH + PATCH - 1) / PATCH;
}

template <typename T, int N, bool PLAIN>
__global__ __launch_bounds__(POOL_THREADS) void pool_backward_kernel(pool_job given, T *din,
                                                                     const T *dout) {
  const pool_job job = specialised<PLAIN>(given);
  each_row(job, patches_along(job.rows), [&](int64_t image, int patch_row) {
    const int top = patch_row * PATCH - job.rows.padding % PATCH;
    const pool_range rows = windows_over_patch(job.rows, top);
    each_vector<N>(job, patches_along(job.columns), [&](int patch_column, int64_t channel) {
      const int left = patch_column * PATCH - job.columns.padding % PATCH;
      compute_type<T> sums[PATCH][PATCH][N] = {};
      gather_patch<PLAIN ? 2 : 1>(job, dout,
                                  image * job.rows.out * job.columns.out * job.channels + channel,
                                  top, left, rows, sums);
#pragma unroll
      for (int pixel = 0; pixel < PATCH * PATCH; pixel++) {
        const int row = top + pixel / PATCH;
        const int column = left + pixel % PATCH;
        if (row >= 0 && row < job.rows.in && column >= 0 && column < job.columns.in)
          store_vector(din +
                           ((image * job.rows.in + row) * job.columns.in + column) * job.channels +
                           channel,
                       sums[pixel / PATCH][pixel % PATCH]);
      }
    });
  });
}

/* A block has a whole row if there are enough rows to fill the device. */
dim3 grid_for(const pool_job &job, int rows, int columns) {
  constexpr int MOST_BLOCKS_ACROSS = 65535;
  constexpr int BLOCKS_PER_MULTIPROCESSOR = 32;
  const int64_t parts =
      ceil_div(gpu.multiprocessors * BLOCKS_PER_MULTIPROCESSOR, job.images * rows);
  return dim3((unsigned)min64(parts, ceil_div(columns, POOL_THREADS >> job.lane_bits)),
              (unsigned)min64(rows, MOST_BLOCKS_ACROSS),
              (unsigned)min64(job.images, MOST_BLOCKS_ACROSS));
}

void launch(bool backward, const array *to, const array *from, const array *places, pool_job job) {
  if (array_count(to) == 0)
    return;
  job.images = to->shape.dims[0];
  job.channels = to->shape.dims[1];
  job.places = data_of<void>(places);
  job.wide_places = places && places->dtype == GT_I32;
  const bool wide = job.channels * gt_dtype_size(to->dtype) % VECTOR_BYTES == 0 &&
                    is_aligned(to->data) && is_aligned(from->data) && is_aligned(job.places);
  dispatch_channels(to->dtype, wide, [&](auto zero, auto n) {
    using T = decltype(zero);
    job.lane_bits = __builtin_ctz(power_of_two_for(job.channels / n, POOL_THREADS));
    const dim3 grid = backward ? grid_for(job, patches_along(job.rows), patches_along(job.columns))
                               : grid_for(job, job.rows.out, job.columns.out);
    auto kernel = backward ? pool_backward_kernel<T, n, false> : pool_kernel<T, n, false>;
    if (is_plain(job))
      kernel = backward ? pool_backward_kernel<T, n, (n > 1)> : pool_kernel<T, n, (n > 1)>;
    enqueue(kernel, {grid, POOL_THREADS}, job, (T *)to->data, (const T *)from->data);
  });
}

} // namespace

void cuda_pool(const pool_args *args) {
  launch(false, args->out, args->in, args->places,
         {.rows = args->rows, .columns = args->columns, .maximum = args->maximum});
}

void cuda_pool_backward(const pool_backward_args *args) {
  launch(true, args->din, args->dout, args->places,
         {.rows = args->rows, .columns = args->columns, .maximum = args->places != nullptr});
}
