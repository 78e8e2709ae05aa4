/* Pooling. A block takes a row of its output, and a thread a vector of channels in some of that
 * row's pixels. The gradient gathers from the windows over each input pixel, so it needs no
 * atomics. Overlapping windows are read from the cache, which leaves both kernels bound by memory
 * and by their comparisons about equally. */
#include "kernels/cuda/channel_vectors.cuh"
#include "kernels/cuda/enqueue.cuh"
#include "kernels/pooling.h"

namespace {

constexpr int POOL_THREADS = 128;
constexpr int WINDOW_BATCH = 3;   /* the loads that a thread has in flight, forward */
constexpr int GRADIENT_BATCH = 2; /* and backward */

struct pool_job {
  pool_axis rows, columns;
  int64_t images, channels;
  int lane_bits; /* a pixel has 2^lane_bits threads */
  void *places;
  bool maximum, wide_places;
};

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

template <typename T, int N>
__global__ __launch_bounds__(POOL_THREADS) void pool_kernel(const __grid_constant__ pool_job job,
                                                            T *out, const T *in) {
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

/* Which element of a window, that is not adaptive, an input position is; -1 if it is none. */
DEVICE int place_in_window(const pool_axis &axis, int in, int out) {
  const int distance = in + axis.padding - out * axis.stride;
  if (axis.dilation == 1)
    return distance;
  return distance % axis.dilation ? -1 : distance / axis.dilation;
}

/* Adds the gradients of the windows in one output row, which starts at element `line`, whose
 * maximum is this input pixel. */
template <typename P, typename T, int N, typename C>
DEVICE void gather_maxima(const pool_job &job, const T *dout, int64_t line, int down, int column,
                          pool_range windows, C (&sum)[N]) {
#pragma unroll 1
  for (int first = windows.first; first < windows.end; first += GRADIENT_BATCH) {
    packed<T, N> held[GRADIENT_BATCH];
    packed<P, N> places[GRADIENT_BATCH];
#pragma unroll
    for (int k = 0; k < GRADIENT_BATCH; k++) {
      if (first + k < windows.end) {
        held[k] = load_packed<N>(dout + line + (first + k) * job.channels);
        places[k] = load_packed<N>((const P *)job.places + line + (first + k) * job.channels);
      }
    }
#pragma unroll
    for (int k = 0; k < GRADIENT_BATCH && first + k < windows.end; k++) {
      const int across = place_in_window(job.columns, column, first + k);
      const int place = across < 0 ? -1 : down * job.columns.size + across;
      C terms[N];
      unpack(held[k], terms);
#pragma unroll
      for (int i = 0; i < N; i++)
        if (places[k].element[i] == place)
          sum[i] += terms[i];
    }
  }
}

template <typename T, int N, typename C>
DEVICE void gather_averages(const pool_job &job, const T *line, int row, pool_range windows,
                            C (&sum)[N]) {
  const C height = C(pool_window_at(&job.rows, row).divisor);
#pragma unroll 1
  for (int column = windows.first; column < windows.end; column++) {
    C terms[N];
    load_vector(line + column * job.channels, terms);
    const C share = 1 / (height * C(pool_window_at(&job.columns, column).divisor));
#pragma unroll
    for (int i = 0; i < N; i++)
      sum[i] += terms[i] * share;
  }
}

template <typename T, int N>
__global__
__launch_bounds__(POOL_THREADS) void pool_backward_kernel(const __grid_constant__ pool_job job,
                                                          T *din, const T *dout) {
  each_row(job, job.rows.in, [&](int64_t image, int row) {
    const pool_range rows = pool_windows_over(&job.rows, row);
    each_vector<N>(job, job.columns.in, [&](int column, int64_t channel) {
      const pool_range columns = pool_windows_over(&job.columns, column);
      compute_type<T> sum[N] = {};
#pragma unroll 1
      for (int r = rows.first; r < rows.end; r++) {
        const int64_t line = (image * job.rows.out + r) * job.columns.out * job.channels + channel;
        const int down = place_in_window(job.rows, row, r);
        if (!job.maximum)
          gather_averages(job, dout + line, r, columns, sum);
        else if (down >= 0 && job.wide_places)
          gather_maxima<int>(job, dout, line, down, column, columns, sum);
        else if (down >= 0)
          gather_maxima<uint8_t>(job, dout, line, down, column, columns, sum);
      }
      store_vector(din + ((image * job.rows.in + row) * job.columns.in + column) * job.channels +
                       channel,
                   sum);
    });
  });
}

/* A block has a whole row if there are enough rows to fill the device. */
dim3 grid_for(const array *out, int lane_bits) {
  constexpr int MOST_BLOCKS_ACROSS = 65535;
  constexpr int BLOCKS_PER_MULTIPROCESSOR = 32;
  const int64_t *dims = out->shape.dims;
  const int64_t parts =
      ceil_div(gpu.multiprocessors * BLOCKS_PER_MULTIPROCESSOR, dims[0] * dims[2]);
  return dim3((unsigned)min64(parts, ceil_div(dims[3], POOL_THREADS >> lane_bits)),
              (unsigned)min64(dims[2], MOST_BLOCKS_ACROSS),
              (unsigned)min64(dims[0], MOST_BLOCKS_ACROSS));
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
    enqueue(backward ? pool_backward_kernel<T, n> : pool_kernel<T, n>,
            {grid_for(to, job.lane_bits), POOL_THREADS}, job, (T *)to->data, (const T *)from->data);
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
