/* Batch norm's backward pass, tiled as in tile.cuh. It reads x and the gradient twice and writes dx
 * once, and is bound by memory, or for a small x by latency. Where the masked gradient is wanted,
 * the first pass writes it, and the second reads that in place of its terms and the mask. */
#include "kernels/cuda/batch_norm/tile.cuh"

namespace {

template <typename T, typename C = compute_type<T>>
struct backward_arrays {
  const T *x, *dy, *addend;
  const uint8_t *mask;
  T *dx, *masked;
  const C *statistics, *weight, *totals;
  C *sums, *dweight, *dbias;
  C row_share; /* 1 / count, or 0 if the statistics were given */
};

template <typename T, int N>
struct row_inputs {
  packed<T, N> x, dy, addend;
  unsigned passed;

  static DEVICE row_inputs load(const T *x, const T *dy, const T *addend, const uint8_t *mask,
                                int64_t at) {
    return {load_packed<N>(x + at * N), load_packed<N>(dy + at * N),
            addend ? load_packed<N>(addend + at * N) : packed<T, N>{}, mask ? mask[at] : ~0U};
  }

  template <typename C>
  DEVICE void apply_mask(C (&g)[N]) const {
#pragma unroll
    for (int i = 0; i < N; i++)
      g[i] = passed >> i & 1U ? g[i] : 0;
  }
};

template <typename T, int N, typename C>
DEVICE void add_gradients(const tile<C, N> &t, const backward_arrays<T> &a, C (&sums)[2][N]) {
  using inputs = row_inputs<T, N>;
  C mean[N];
#pragma unroll
  for (int i = 0; i < N; i++)
    mean[i] = t.has_column ? a.statistics[t.column + i] : 0;
  const auto load = [&](int64_t at) { return inputs::load(a.x, a.dy, a.addend, a.mask, at); };
  row_pass<4, inputs>(t, row_order::backwards, load).run(load, [&](int64_t at, const inputs &held) {
    C g[N];
    C other[N];
    unpack(held.dy, g);
    if (a.masked) {
      unpack(held.addend, other);
#pragma unroll
      for (int i = 0; i < N; i++)
        g[i] += other[i];
      held.apply_mask(g);
      const packed<T, N> rounded = pack<T>(g);
      store_packed(a.masked + at * N, rounded);
      unpack(rounded, g);
    } else {
      held.apply_mask(g);
    }
    unpack(held.x, other);
#pragma unroll
    for (int i = 0; i < N; i++) {
      sums[0][i] += g[i];
      sums[1][i] += g[i] * (other[i] - mean[i]);
    }
  });
}

/* dx = g * gain + (x - mean) * scale + offset */
enum { GAIN, MEAN, SCALE, OFFSET, COEFFICIENTS };

template <typename T, int N, typename C>
DEVICE void write_row(const backward_arrays<T> &a, const C (&k)[COEFFICIENTS][N], int64_t at,
                      const row_inputs<T, N> &held) {
  C g[N];
  C x[N];
  unpack(held.dy, g);
  unpack(held.x, x);
  held.apply_mask(g);
#pragma unroll
  for (int i = 0; i < N; i++) {
    g[i] *= k[GAIN][i];
    if (a.row_share != 0)
      g[i] += (x[i] - k[MEAN][i]) * k[SCALE][i] + k[OFFSET][i];
  }
  store_vector(a.dx + at * N, g);
}

template <typename T, int N>
__global__ __launch_bounds__(MOST_SWEEP_THREADS) void batch_norm_backward_kernel(
    const __grid_constant__ sweep_stage stage, const __grid_constant__ backward_arrays<T> a) {
  using C = compute_type<T>;
  const tile<C, N> t(stage);
  const C mean = t.read(a.statistics, 0);
  const C rstd = t.read(a.statistics, 0, 1);
  const C weight = t.read(a.weight, 1);
  C own_sums[2][N] = {};
  if (stage.sums_rows)
    add_gradients(t, a, own_sums);
  const T *dy = a.masked ? a.masked : a.dy;
  const uint8_t *mask = a.masked ? nullptr : a.mask;
  const auto load = [&](int64_t at) { return row_inputs<T, N>::load(a.x, dy, nullptr, mask, at); };
  row_pass<4, row_inputs<T, N>> pass(
      t, a.dx && !stage.posted ? row_order::forwards : row_order::none, load);
  const sum_pair<C> sums = t.total(own_sums);
  if (t.post(sums))
    return;
  const C g = t.read(a.totals, sums.first);
  const C gz = t.read(a.totals, sums.second * rstd, 1);
  t.write(a.sums, g);
  t.write(a.sums, gz, 1);
  t.write(a.dbias, g);
  t.write(a.dweight, gz);
  const C gain = rstd * weight;
  C k[COEFFICIENTS][N];
  t.share({gain, mean, -gain * rstd * (gz * a.row_share), -gain * (g * a.row_share)}, k);
  pass.run(load, [&](int64_t at, const row_inputs<T, N> &held) { write_row(a, k, at, held); });
}

} // namespace

void cuda_batch_norm_backward(const batch_norm_backward_args *args) {
  if (args->x->shape.dims[1] == 0)
    return;
  const int width = sweep_width(args->x, args->mask);
  const aligned_input x(args->x, width);
  const aligned_input dy(args->dy, width);
  const aligned_input addend(args->addend, width);
  if (x.failed || dy.failed || addend.failed)
    return;
  const bool needs_sums = args->count || args->masked || args->sums || args->dweight || args->dbias;
  dispatch_channels(args->x->dtype, width > 1, [&](auto zero, auto n) {
    using T = decltype(zero);
    using C = compute_type<T>;
    const void *kernel = (const void *)batch_norm_backward_kernel<T, n>;
    static const bool is_recent = kernels_await(kernel);
    const backward_arrays<T> arrays = {.x = (const T *)x.data,
                                       .dy = (const T *)dy.data,
                                       .addend = (const T *)addend.data,
                                       .mask = data_of<uint8_t>(args->mask),
                                       .dx = data_of<T>(args->dx),
                                       .masked = data_of<T>(args->masked),
                                       .statistics = data_of<C>(args->statistics),
                                       .weight = data_of<C>(args->weight),
                                       .totals = data_of<C>(args->totals),
                                       .sums = data_of<C>(args->sums),
                                       .dweight = data_of<C>(args->dweight),
                                       .dbias = data_of<C>(args->dbias),
                                       .row_share = args->count ? (C)(1.0 / args->count) : 0};
    sweep_launch({kernel, &arrays, args->x, n, needs_sums && !args->totals, arrays.dx != nullptr,
                  is_recent});
  });
}
