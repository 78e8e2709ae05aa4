/* Batch norm's forward pass, tiled as in tile.cuh. It reads x twice and writes the result once, and
 * is bound by memory, or for a small x by latency.
 *
 * The sums are those of x - pivot and of its square, where a channel's pivot is the median of three
 * of its values. That lies within the bulk of the values, so the variance loses little to
 * cancellation, and all blocks agree on it, so their sums simply add. */
#include "kernels/cuda/batch_norm/tile.cuh"

namespace {

template <typename T, typename C = compute_type<T>>
struct forward_arrays {
  const T *x, *residual;
  T *out;
  uint8_t *mask;
  const C *weight, *bias, *mean, *variance, *shard_moments;
  C *statistics, *moments, *running_mean, *running_variance;
  int shards;
  C keep, take, epsilon;
  bool relu;
};

template <typename C>
struct channel_moments {
  C count, mean, deviation;
};

template <typename T, int N>
struct pivot_samples {
  packed<T, N> rows[3];

  /* The fractions avoid the first and last rows, which are corners of images. */
  DEVICE void load(const T *x, const sweep_stage &stage, int64_t column) {
    constexpr int SHARES[] = {53, 137, 211};
#pragma unroll
    for (int k = 0; k < 3; k++)
      rows[k] = load_packed<N>(x + (stage.rows * SHARES[k] >> 8) * stage.channels + column);
  }

  DEVICE compute_type<T> median(int i) const {
    using C = compute_type<T>;
    const C a = convert<C>(rows[0].element[i]);
    const C b = convert<C>(rows[1].element[i]);
    return max(min(a, b), min(max(a, b), convert<C>(rows[2].element[i])));
  }
};

template <typename T, int N, typename C>
DEVICE void add_deviations(const tile<C, N> &t, const T *x, C (&sums)[2][N]) {
  if (!t.has_column || t.stage.rows == 0)
    return;
  pivot_samples<T, N> samples;
  samples.load(x, t.stage, t.column);
  const auto load = [&](int64_t at) { return load_packed<N>(x + at * N); };
  row_pass<8, packed<T, N>> pass(t, row_order::backwards, load);
  C pivot[N];
#pragma unroll
  for (int i = 0; i < N; i++)
    pivot[i] = samples.median(i);
  pass.run(load, [&](int64_t, const packed<T, N> &held) {
    C values[N];
    unpack(held, values);
#pragma unroll
    for (int i = 0; i < N; i++) {
      const C deviation = values[i] - pivot[i];
      sums[0][i] += deviation;
      sums[1][i] += deviation * deviation;
    }
  });
}

template <typename C>
DEVICE channel_moments<C> moments_from(sum_pair<C> sums, C pivot, C count) {
  const C gap = sums.first / max(count, C(1));
  const C deviation = sums.second - gap * sums.first;
  return {count, pivot + gap, deviation < 0 ? 0 : deviation};
}

template <typename C, int N>
DEVICE channel_moments<C> merge_shards(const tile<C, N> &t, const C *moments, int shards) {
  channel_moments<C> all = {};
#pragma unroll 1
  for (int row = 0; row < shards * MOMENTS; row += MOMENTS) {
    const C added = t.read(moments, 0, row + MOMENT_COUNT);
    const C gap = t.read(moments, 0, row + MOMENT_MEAN) - all.mean;
    const C share = added / max(all.count + added, C(1));
    all.deviation += t.read(moments, 0, row + MOMENT_DEVIATION) + all.count * share * gap * gap;
    all.mean += share * gap;
    all.count += added;
  }
  return all;
}

enum { MEAN, SCALE, OFFSET, COEFFICIENTS };

template <typename T, int N>
struct row_inputs {
  packed<T, N> x, residual;
};

template <typename T, int N, typename C>
DEVICE void write_row(const forward_arrays<T> &a, const C (&k)[COEFFICIENTS][N], int64_t at,
                      const row_inputs<T, N> &held) {
  C y[N];
  C residual[N];
  unpack(held.x, y);
  unpack(held.residual, residual);
  unsigned passed = 0;
#pragma unroll
  for (int i = 0; i < N; i++) {
    y[i] = (y[i] - k[MEAN][i]) * k[SCALE][i] + k[OFFSET][i] + residual[i];
    if (a.relu && y[i] <= 0)
      y[i] = 0;
    else
      passed |= 1U << i;
  }
  store_vector(a.out + at * N, y);
  if (a.mask)
    a.mask[at] = passed;
}

template <typename T, int N>
__global__ __launch_bounds__(MOST_SWEEP_THREADS) void batch_norm_kernel(
    const __grid_constant__ sweep_stage stage, const __grid_constant__ forward_arrays<T> a) {
  using C = compute_type<T>;
  const tile<C, N> t(stage);
  /* These are read first, so that the sums hide the wait for them. */
  const C weight = t.read(a.weight, 1);
  const C bias = t.read(a.bias, 0);
  const C old_mean = t.read(a.mean ? a.mean : a.running_mean, 0);
  const C old_variance = t.read(a.mean ? a.variance : a.running_variance, 0);
  pivot_samples<T, 1> samples = {};
  if (t.owns_channel && stage.rows > 0)
    samples.load(a.x, stage, t.channel);

  C own_sums[2][N] = {};
  if (stage.sums_rows)
    add_deviations(t, a.x, own_sums);
  const auto load = [&](int64_t at) {
    return row_inputs<T, N>{load_packed<N>(a.x + at * N),
                            a.residual ? load_packed<N>(a.residual + at * N) : packed<T, N>{}};
  };
  row_pass<4, row_inputs<T, N>> pass(
      t, a.out && !stage.posted ? row_order::forwards : row_order::none, load);
  const sum_pair<C> sums = t.total(own_sums);
  if (t.post(sums))
    return;
  const channel_moments<C> m = a.shard_moments
                                   ? merge_shards(t, a.shard_moments, a.shards)
                                   : moments_from(sums, samples.median(0), C(stage.rows));
  if (a.moments) {
    t.write(a.moments, m.count, MOMENT_COUNT);
    t.write(a.moments, m.mean, MOMENT_MEAN);
    t.write(a.moments, m.deviation, MOMENT_DEVIATION);
    return;
  }
  const C mean = a.mean ? old_mean : m.mean;
  const C rstd = rsqrt((a.mean ? old_variance : m.deviation / max(m.count, C(1))) + a.epsilon);
  C k[COEFFICIENTS][N];
  t.share({mean, rstd * weight, bias}, k);
  pass.run(load, [&](int64_t at, const row_inputs<T, N> &held) { write_row(a, k, at, held); });
  t.write(a.statistics, mean);
  t.write(a.statistics, rstd, 1);
  t.write(a.running_mean, a.keep * old_mean + a.take * mean);
  t.write(a.running_variance,
          a.keep * old_variance + a.take * m.deviation / max(m.count - 1, C(1)));
}

void launch(const batch_norm_args &args, const array *moments) {
  if (args.x->shape.dims[1] == 0)
    return;
  const int width = sweep_width(args.x, args.mask);
  const aligned_input x(args.x, width);
  const aligned_input residual(args.residual, width);
  if (x.failed || residual.failed)
    return;
  dispatch_channels(args.x->dtype, width > 1, [&](auto zero, auto n) {
    using T = decltype(zero);
    using C = compute_type<T>;
    const void *kernel = (const void *)batch_norm_kernel<T, n>;
    static const bool is_recent = kernels_await(kernel);
    const forward_arrays<T> arrays = {.x = (const T *)x.data,
                                      .residual = (const T *)residual.data,
                                      .out = data_of<T>(args.out),
                                      .mask = data_of<uint8_t>(args.mask),
                                      .weight = data_of<C>(args.weight),
                                      .bias = data_of<C>(args.bias),
                                      .mean = data_of<C>(args.mean),
                                      .variance = data_of<C>(args.variance),
                                      .shard_moments = data_of<C>(args.moments),
                                      .statistics = data_of<C>(args.statistics),
                                      .moments = data_of<C>(moments),
                                      .running_mean = data_of<C>(args.running.mean),
                                      .running_variance = data_of<C>(args.running.variance),
                                      .shards = args.moments ? (int)args.moments->shape.dims[0] : 0,
                                      .keep = (C)args.running.keep,
                                      .take = (C)args.running.take,
                                      .epsilon = (C)args.epsilon,
                                      .relu = args.relu};
    sweep_launch({kernel, &arrays, args.x, n, !args.mean && !args.moments, !moments, is_recent});
  });
}

} // namespace

void cuda_batch_moments(const batch_moments_args *args) {
  launch({.x = args->x}, args->moments);
}

void cuda_batch_norm(const batch_norm_args *args) {
  launch(*args, nullptr);
}
