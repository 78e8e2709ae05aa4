/* Resampling. One kernel tables the terms of each position along each axis, and a second adds them
 * up. A gradient is the same sum with the transposed table, so it needs no atomics. */
#include "kernels/cuda/common/enqueue.cuh"
#include "kernels/cuda/common/layout.cuh"
#include "kernels/resample.h"

namespace {

constexpr int THREADS = 256;
enum { DEPTH, ROWS, COLUMNS };

template <typename C>
struct term_table {
  pool_range *terms;
  C *weights; /* `most` for each position */
  int64_t most;
  int count;
};

template <typename C>
struct tables {
  term_table<C> of[RESAMPLED_AXES];
};

/* A thread takes a position along one axis. The bound is latency. */
template <typename C>
__global__ void __launch_bounds__(THREADS)
    table_kernel(const __grid_constant__ tables<C> t, const __grid_constant__ resample_args args) {
  await_earlier_kernels();
  const term_table<C> &table = t.of[blockIdx.y];
  const resample_axis *axis = &args.axes[blockIdx.y];
  const int at = (int)grid_thread();
  if (at >= table.count)
    return;
  const pool_range terms = table.terms[at] = resample_terms(axis, args.transposed, at);
  for (int k = terms.first; k < terms.end; k++)
    table.weights[at * table.most + k - terms.first] =
        (C)resample_weight(axis, args.transposed ? k : at, args.transposed ? at : k);
}

/* Both arrays are [images, D, H, W, inner]. */
struct geometry {
  int64_t images, in_image, out_image;
  uint32_t vectors; /* in an image of the result */
  divider inner_vectors, columns, rows;
  int in_rows, in_columns, inner;
};

/* A thread takes one vector of the result in each of Batch images, which share their terms. The
 * bound is memory. */
template <typename T, int Width, int Batch>
__global__ void __launch_bounds__(THREADS)
    sum_kernel(T *__restrict__ to, const T *from, const __grid_constant__ geometry g,
               const __grid_constant__ tables<compute_type<T>> t) {
  using C = compute_type<T>;
  await_earlier_kernels();
  const uint64_t batch = (uint64_t)grid_thread() / g.vectors;
  const int64_t image = (int64_t)batch * Batch;
  if (image >= g.images)
    return;
  const int valid = (int)min((int64_t)Batch, g.images - image);
  const uint32_t vector = (uint32_t)(grid_thread() - batch * g.vectors);
  const uint32_t pixel = g.inner_vectors.quotient(vector);
  const uint32_t line = g.columns.quotient(pixel);
  const uint32_t depth = g.rows.quotient(line);
  const uint32_t at[] = {depth, line - depth * g.rows.divisor, pixel - line * g.columns.divisor};
  pool_range terms[RESAMPLED_AXES];
  const C *weights[RESAMPLED_AXES];
#pragma unroll
  for (int a = 0; a < RESAMPLED_AXES; a++) {
    terms[a] = t.of[a].terms[at[a]];
    weights[a] = t.of[a].weights + (at[a] * t.of[a].most - terms[a].first);
  }
  from += image * g.in_image + (vector - pixel * g.inner_vectors.divisor) * Width;
  C sums[Batch][Width] = {};
#pragma unroll 1
  for (int d = terms[DEPTH].first; d < terms[DEPTH].end; d++) {
#pragma unroll 1
    for (int h = terms[ROWS].first; h < terms[ROWS].end; h++) {
      const C row_weight = weights[DEPTH][d] * weights[ROWS][h];
#pragma unroll 1
      for (int w = terms[COLUMNS].first; w < terms[COLUMNS].end; w++) {
        const C weight = row_weight * weights[COLUMNS][w];
        const T *term = from + ((d * g.in_rows + h) * g.in_columns + w) * g.inner;
        packed<T, Width> raw[Batch];
#pragma unroll
        for (int k = 0; k < Batch; k++)
          raw[k] = load_packed<Width>(term + (k < valid ? k * g.in_image : 0));
#pragma unroll
        for (int k = 0; k < Batch; k++) {
          C x[Width];
          unpack(raw[k], x);
#pragma unroll
          for (int j = 0; j < Width; j++)
            sums[k][j] += weight * x[j];
        }
      }
    }
  }
#pragma unroll
  for (int k = 0; k < Batch; k++)
    if (k < valid)
      store_vector(to + (image + k) * g.out_image + (int64_t)vector * Width, sums[k]);
}

template <typename T, int Width, int Batch>
void add_terms(const resample_args *args, int64_t inner, const tables<compute_type<T>> &t) {
  const gt_shape &in = args->from->shape;
  const gt_shape &out = args->to->shape;
  const int64_t out_image = shape_span(&out, 2, out.ndim) * inner;
  const geometry g = {shape_count(&out) / out_image,
                      shape_span(&in, 2, in.ndim) * inner,
                      out_image,
                      (uint32_t)(out_image / Width),
                      divider_for(inner / Width),
                      divider_for(out.dims[2 + COLUMNS]),
                      divider_for(out.dims[2 + ROWS]),
                      (int)in.dims[2 + ROWS],
                      (int)in.dims[2 + COLUMNS],
                      (int)inner};
  enqueue(sum_kernel<T, Width, Batch>,
          {blocks_for(ceil_div(g.images, Batch) * g.vectors, THREADS), THREADS},
          (T *)args->to->data, (const T *)args->from->data, g, t);
}

template <typename T>
void resample(const resample_args *args) {
  using C = compute_type<T>;
  tables<C> t = {};
  int64_t positions = 0, weights = 0, longest = 0;
  for (int a = 0; a < RESAMPLED_AXES; a++) {
    t.of[a].count = (int)args->to->shape.dims[2 + a];
    t.of[a].most = resample_most_terms(&args->axes[a], args->transposed);
    positions += t.of[a].count;
    weights += t.of[a].count * t.of[a].most;
    longest = max64(longest, t.of[a].count);
  }
  const workspace memory(positions * sizeof(pool_range) + weights * sizeof(C));
  if (!memory)
    return;
  for (int a = 0; a < RESAMPLED_AXES; a++) {
    t.of[a].terms = a ? t.of[a - 1].terms + t.of[a - 1].count : memory.data<pool_range>();
    t.of[a].weights = a ? t.of[a - 1].weights + t.of[a - 1].count * t.of[a - 1].most
                        : (C *)(memory.data<pool_range>() + positions);
  }
  enqueue(table_kernel<C>, {dim3(blocks_for(longest, THREADS), RESAMPLED_AXES), THREADS}, t, *args);
  const int64_t inner = args->channels_last ? args->to->shape.dims[1] : 1;
  if (inner % vector_width<T> == 0 && is_aligned(args->to->data) && is_aligned(args->from->data))
    add_terms<T, vector_width<T>, 2>(args, inner, t);
  else
    add_terms<T, 1, 8>(args, inner, t);
}

/* A thread takes a window. The bound is the caches. */
template <typename T>
__global__ void __launch_bounds__(THREADS)
    argmax_kernel(int64_t *places, const T *in, int64_t count,
                  const __grid_constant__ window_argmax_args args) {
  await_earlier_kernels();
  const pool_axis *axes = args.axes;
  for (int64_t item = grid_thread(); item < count; item += grid_threads()) {
    pool_window w[RESAMPLED_AXES];
    uint64_t plane = item;
#pragma unroll
    for (int a = COLUMNS; a >= 0; a--) {
      w[a] = pool_window_at(&axes[a], (int)(plane % (uint64_t)axes[a].out));
      plane /= (uint64_t)axes[a].out;
    }
    const T *first = in + plane * axes[DEPTH].in * axes[ROWS].in * axes[COLUMNS].in;
    int64_t found = -1;
    compute_type<T> best = 0;
    for (int d = w[DEPTH].first; d < w[DEPTH].end; d++) {
      for (int h = w[ROWS].first; h < w[ROWS].end; h++) {
        for (int c = w[COLUMNS].first; c < w[COLUMNS].end; c++) {
          const int64_t place = window_place(axes, w, d, h, c);
          const auto x = convert<compute_type<T>>(first[place]);
          if (found < 0 || x > best || x != x) {
            found = place;
            best = x;
          }
        }
      }
    }
    places[item] = found < 0 ? 0 : found;
  }
}

} // namespace

void cuda_resample(const resample_args *args) {
  if (array_count(args->to) > 0)
    dispatch_float(args->to->dtype, [&](auto zero) { resample<decltype(zero)>(args); });
}

void cuda_window_argmax(const window_argmax_args *args) {
  const int64_t count = array_count(args->places);
  if (count == 0)
    return;
  dispatch_float(args->in->dtype, [&](auto zero) {
    using T = decltype(zero);
    enqueue(argmax_kernel<T>, {blocks_for(count, THREADS), THREADS}, (int64_t *)args->places->data,
            (const T *)args->in->data, count, *args);
  });
}
