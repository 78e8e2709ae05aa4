#include "kernels/cuda/norm/columns.cuh"
#include "kernels/cuda/norm/sums.cuh"

namespace {

constexpr int TILES_IN_BLOCK = 5;

template <typename X, typename Y>
struct forward_arrays {
  Y *out;
  const X *x;
  const Y *addend;
  X *sum;
  const void *weight, *bias;
  compute_type<X> *statistics;
  compute_type<X> epsilon, per_column;
  gt_dtype parameter_dtype;
  bool rms;
};

template <typename C, int PACKS, int WIDTH, typename Term>
DEVICE C sum_of(const C (&values)[PACKS][WIDTH], Term term) {
  C even = 0, odd = 0;
  thread_columns<PACKS, WIDTH>::each(
      [&](int p, int i) { (i % 2 ? odd : even) += term(values[p][i]); });
  return even + odd;
}

/* A step of Newton's method makes this as exact as a division. */
template <typename C>
DEVICE C divide(C value, C divisor, C reciprocal) {
  const C rough = value * reciprocal;
  return fma(fma(-rough, divisor, value), reciprocal, rough);
}

/* Tiled as plan.cuh describes. It reads and writes each element once, and is bound by memory. */
template <typename X, typename Y, int ELEMENTS, int MOST_THREADS>
__global__ void __launch_bounds__(MOST_THREADS)
    norm_forward(const __grid_constant__ norm_tiling tiling, const forward_arrays<X, Y> arrays) {
  using C = compute_type<X>;
  constexpr int WIDTH = vector_width<X>;
  constexpr int PACKS = ELEMENTS / WIDTH;
  const thread_columns<PACKS, WIDTH> mine(tiling);
  const staged<X> x(arrays.x, 0, tiling, mine);
  const staged<Y> addend(arrays.addend, x.end, tiling, mine);
  C count = (C)__popc(mine.held);
  sum_over_lanes(tiling.lanes, count);
  const C per_element = 1 / max(count, (C)1);
  row_exchange<C> exchange(tiling, mine.team);
  C weight[PACKS][WIDTH], bias[PACKS][WIDTH];

  const auto prepare = [&] {
    mine.read_parameter(arrays.weight, arrays.parameter_dtype, (C)1, weight);
    mine.read_parameter(arrays.bias, arrays.parameter_dtype, (C)0, bias);
    exchange.open();
  };
  const auto normalize = [&](const tile_row &row, auto release) {
    const unsigned held = row.exists ? mine.held : 0;
    C value[PACKS][WIDTH];
    mine.read(row.in(x), [&](int p, int i, C element) { value[p][i] = element; });
    if (addend.data) {
      mine.read(row.in(addend), [&](int p, int i, C added) { value[p][i] += added; });
#pragma unroll
      for (auto &values : value)
        unpack(pack<X>(values), values);
      if (tiling.exchange != slice_exchange::publish)
        mine.write(row.in(arrays.sum), held, value);
    }

    /* Each warp makes two passes over its own elements. */
    mine.zero_outside(held, value);
    C total = sum_of(value, [](C element) { return element; });
    sum_over_lanes(tiling.lanes, total);
    const C center = arrays.rms ? 0 : divide(total, count, per_element);
    mine.each([&](int p, int i) { value[p][i] -= center; });
    mine.zero_outside(held, value);
    row_sums<C> sums = {0, sum_of(value, [](C distance) { return distance * distance; }), count,
                        center};
    sum_over_lanes(tiling.lanes, sums.second);
    if (!exchange.total(row.index, sums, release))
      return;

    const C offset = sums.first * arrays.per_column;
    const C mean = sums.center + offset;
    const C rstd = rsqrt(sums.second * arrays.per_column - offset * offset + arrays.epsilon);
    const C shift = (center - mean) * rstd;
    mine.each([&](int p, int i) {
      value[p][i] = (value[p][i] * rstd + shift) * weight[p][i] + bias[p][i];
    });
    mine.write(row.in(arrays.out), held, value);
    if (row.exists && mine.lane == 0 && blockIdx.x == 0) {
      arrays.statistics[2 * row.index] = mean;
      arrays.statistics[2 * row.index + 1] = rstd;
    }
  };
  for_each_tile(tiling, mine, prepare, normalize, x, addend);
}

template <typename X, typename Y, int ELEMENTS, int MOST_THREADS>
width_class forward_class() {
  return {(const void *)norm_forward<X, Y, ELEMENTS, MOST_THREADS>, ELEMENTS, MOST_THREADS};
}

template <typename X, typename Y>
norm_family forward_family() {
  if constexpr (std::is_same_v<X, double>)
    return {vector_width<X>, true, {forward_class<X, Y, 8, 512>()}};
  else
    return {vector_width<X>,
            false,
            {forward_class<X, Y, 8, 512>(), forward_class<X, Y, 16, 512>(),
             forward_class<X, Y, 24, 512>(), forward_class<X, Y, 32, 384>()},
            TILES_IN_BLOCK};
}

template <typename X, typename Y>
void launch_forward(const norm_args *args) {
  using C = compute_type<X>;
  static const norm_family family = forward_family<X, Y>();
  const array *parameter = args->weight ? args->weight : args->bias;
  forward_arrays<X, Y> arrays = {(Y *)args->out->data,
                                 (const X *)args->x->data,
                                 data_or_null<Y>(args->addend),
                                 data_or_null<X>(args->sum),
                                 data_or_null<void>(args->weight),
                                 data_or_null<void>(args->bias),
                                 (C *)args->statistics->data,
                                 (C)args->epsilon,
                                 1 / (C)args->x->shape.dims[1],
                                 parameter ? parameter->dtype : GT_F32,
                                 args->rms};
  norm_plan plan;
  if (norm_plan_for(&family, args->x->shape.dims[0], args->x->shape.dims[1],
                    sizeof(X) + (args->addend ? sizeof(Y) : 0), &plan))
    norm_launch(plan, &arrays);
}

/* For the mixes of dtypes that have no kernel: adds first, then widens x to f32. */
void normalize_in_steps(norm_args args) {
  if (args.addend) {
    const map_args add = {MAP_ADD, GT_F32, args.sum, {{args.x}, {args.addend}}};
    cuda_map(&add);
    args.x = args.sum;
    args.addend = args.sum = nullptr;
    cuda_norm(&args);
  } else if (const f32_workspace x(args.x); x) {
    array_copy(&x.view, args.x);
    args.x = &x.view;
    cuda_norm(&args);
  }
}

} // namespace

void cuda_norm(const norm_args *args) {
  const gt_dtype x = args->x->dtype;
  const gt_dtype y = args->out->dtype;
  if (array_count(args->x) == 0)
    array_fill(args->statistics, 0);
  else if (!norm_has_mix(x, y) || (args->addend && args->addend->dtype != y))
    normalize_in_steps(*args);
  else
    dispatch_mix(x, y, [&](auto x_zero, auto y_zero) {
      launch_forward<decltype(x_zero), decltype(y_zero)>(args);
    });
}
