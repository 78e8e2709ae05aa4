#include "kernels/cuda/norm/columns.cuh"
#include "kernels/cuda/norm/sums.cuh"

namespace {

template <typename X, typename Y>
struct backward_arrays {
  X *dx;
  Y *daddend;
  const Y *dy;
  const X *x, *dsum;
  const compute_type<X> *statistics;
  const void *weight;
  compute_type<X> *column_sums; /* optional: [2, the grid's height, columns], dweight then dbias */
  compute_type<X> per_column;
  gt_dtype weight_dtype;
  bool rms;
};

/* Adds up the block's teams in the ring, which is no longer in use, and writes its slice of `row`.
 */
template <typename Columns, typename C, int PACKS, int WIDTH>
DEVICE void write_block_sums(const norm_tiling &tiling, const Columns &mine,
                             const C (&sums)[PACKS][WIDTH], C *row) {
  C *of_team = (C *)ring_start();
  __syncthreads();
  mine.each([&](int p, int i) {
    if (mine.has(mine.held, p, i))
      of_team[mine.team * mine.slice_width + mine.first + p * mine.step + i] = sums[p][i];
  });
  __syncthreads();
  for (int column = threadIdx.x; column < mine.slice_width; column += blockDim.x) {
    C total = 0;
    for (int team = 0; team < tiling.teams; team++)
      total += of_team[team * mine.slice_width + column];
    row[mine.slice_start + column] = total;
  }
}

/* Tiled as plan.cuh describes. It reads and writes each element once, summing the weight and bias
 * gradients of the block's rows in registers as it goes, and is bound by memory. */
template <typename X, typename Y, int ELEMENTS, int MOST_THREADS>
__global__ void __launch_bounds__(MOST_THREADS)
    norm_backward(const __grid_constant__ norm_tiling tiling, const backward_arrays<X, Y> arrays) {
  using C = compute_type<X>;
  constexpr int WIDTH = vector_width<X>;
  constexpr int PACKS = ELEMENTS / WIDTH;
  const thread_columns<PACKS, WIDTH> mine(tiling);
  const staged<X> x(arrays.x, 0, tiling, mine);
  const staged<Y> dy(arrays.dy, x.end, tiling, mine);
  const staged<X> dsum(arrays.dsum, dy.end, tiling, mine);
  row_exchange<C> exchange(tiling, mine.team);
  C weight[PACKS][WIDTH], dweight[PACKS][WIDTH] = {}, dbias[PACKS][WIDTH] = {};
  C next_mean, next_rstd;

  const auto fetch_statistics = [&](int64_t row) {
    next_mean = row < tiling.rows && !arrays.rms ? arrays.statistics[2 * row] : 0;
    next_rstd = row < tiling.rows ? arrays.statistics[2 * row + 1] : 0;
  };
  const auto prepare = [&] {
    fetch_statistics(blockIdx.y * tiling.teams + mine.team);
    mine.read_parameter(arrays.weight, arrays.weight_dtype, (C)1, weight);
    exchange.open();
  };
  const auto differentiate = [&](const tile_row &row, auto release) {
    const unsigned held = row.exists ? mine.held : 0;
    const C mean = next_mean;
    const C rstd = next_rstd;
    fetch_statistics(row.index + gridDim.y * tiling.teams);
    C normal[PACKS][WIDTH], gradient[PACKS][WIDTH];
    mine.read(row.in(x), [&](int p, int i, C element) { normal[p][i] = element; });
    mine.read(row.in(dy), [&](int p, int i, C element) { gradient[p][i] = element; });
    mine.zero_outside(held, normal, gradient);
    row_sums<C> sums = {};
    mine.each([&](int p, int i) {
      normal[p][i] = (normal[p][i] - mean) * rstd;
      dweight[p][i] += gradient[p][i] * normal[p][i];
      dbias[p][i] += gradient[p][i];
      gradient[p][i] *= weight[p][i];
      sums.first += gradient[p][i];
      sums.second += gradient[p][i] * normal[p][i];
    });
    if (dsum.data)
      mine.read(row.in(dsum),
                [&](int p, int i, C added) { gradient[p][i] = fma(gradient[p][i], rstd, added); });
    sum_over_lanes(tiling.lanes, sums.first, sums.second);
    if (!exchange.total(row.index, sums, release))
      return;
    const C scale = dsum.data ? 1 : rstd;
    const C shift = arrays.rms ? 0 : sums.first * arrays.per_column * rstd;
    const C slope = sums.second * arrays.per_column * rstd;
    mine.each([&](int p, int i) {
      gradient[p][i] = fma(gradient[p][i], scale, -fma(slope, normal[p][i], shift));
    });
    mine.write(row.in(arrays.dx), held, gradient);
    if (!std::is_same_v<X, Y> && arrays.daddend)
      mine.write(row.in(arrays.daddend), held, gradient);
  };
  for_each_tile(tiling, mine, prepare, differentiate, x, dy, dsum);

  if (arrays.column_sums && tiling.exchange != slice_exchange::publish) {
    C *row = arrays.column_sums + blockIdx.y * tiling.columns;
    write_block_sums(tiling, mine, dweight, row);
    write_block_sums(tiling, mine, dbias, row + gridDim.y * tiling.columns);
  }
}

constexpr int SUM_THREADS = 512;
constexpr int SUM_ROWS_PER_THREAD = 8;
constexpr int FEWEST_SUM_COLUMNS = 8;

/* A block adds up `width` columns of the blocks' sums, with the rows spread over its threads.
 * blockIdx.y chooses the weight or the bias. They are still in L2, so it is bound by latency. */
template <typename T>
__global__ void finish_column_sums(T *dweight, T *dbias, const compute_type<T> *sums, int rows,
                                   int64_t columns, int width) {
  using C = compute_type<T>;
  __shared__ C of_thread[SUM_THREADS];
  T *out = blockIdx.y == 0 ? dweight : dbias;
  await_earlier_kernels();
  if (!out)
    return;
  const int64_t column = (int64_t)blockIdx.x * width + threadIdx.x % width;
  const int height = SUM_THREADS / width, level = threadIdx.x / width;
  sums += blockIdx.y * rows * columns + column;
  C total = 0;
  for (int first = level; first < rows; first += SUM_ROWS_PER_THREAD * height) {
#pragma unroll
    for (int i = 0; i < SUM_ROWS_PER_THREAD; i++) {
      const int row = first + i * height;
      total += row < rows && column < columns ? sums[row * columns] : 0;
    }
  }
  for (int half = height / 2; half > 0; half /= 2) {
    if (level >= half && level < 2 * half)
      of_thread[threadIdx.x] = total;
    __syncthreads();
    if (level < half)
      total += of_thread[threadIdx.x + half * width];
  }
  if (level == 0 && column < columns)
    out[column] = convert<T>(total);
}

void launch_finish(const norm_backward_args *args, const void *sums, int rows) {
  const int64_t columns = args->x->shape.dims[1];
  const int height =
      power_of_two_for(ceil_div(rows, SUM_ROWS_PER_THREAD), SUM_THREADS / FEWEST_SUM_COLUMNS);
  dispatch_float((args->dweight ? args->dweight : args->dbias)->dtype, [&](auto zero) {
    using T = decltype(zero);
    enqueue(finish_column_sums<T>,
            {dim3(blocks_for(columns, SUM_THREADS / height), 2), SUM_THREADS},
            data_or_null<T>(args->dweight), data_or_null<T>(args->dbias),
            (const compute_type<T> *)sums, rows, columns, SUM_THREADS / height);
  });
}

template <typename X, typename Y, int ELEMENTS, int MOST_THREADS>
width_class backward_class() {
  return {(const void *)norm_backward<X, Y, ELEMENTS, MOST_THREADS>, ELEMENTS, MOST_THREADS};
}

template <typename X, typename Y>
norm_family backward_family() {
  if constexpr (std::is_same_v<X, double>)
    return {vector_width<X>, true, {backward_class<X, Y, 8, 256>()}};
  else
    return {vector_width<X>,
            false,
            {backward_class<X, Y, 8, 512>(), backward_class<X, Y, 16, 512>(),
             backward_class<X, Y, 24, 384>(), backward_class<X, Y, 32, 256>()}};
}

template <typename X, typename Y>
void launch_backward(const norm_backward_args *args) {
  using C = compute_type<X>;
  static const norm_family family = backward_family<X, Y>();
  const int64_t columns = args->x->shape.dims[1];
  const bool sums_columns = args->dweight || args->dbias;
  const bool writes_daddend =
      !std::is_same_v<X, Y> && args->daddend && args->daddend->dtype == args->dy->dtype;
  norm_plan plan;
  if (!norm_plan_for(&family, args->x->shape.dims[0], columns,
                     sizeof(X) + sizeof(Y) + (args->dsum ? sizeof(X) : 0), &plan))
    return;
  const workspace column_sums(sums_columns ? 2 * plan.height * columns * sizeof(C) : 0);
  if (!column_sums)
    return;
  backward_arrays<X, Y> arrays = {(X *)args->dx->data,
                                  writes_daddend ? (Y *)args->daddend->data : nullptr,
                                  (const Y *)args->dy->data,
                                  (const X *)args->x->data,
                                  data_or_null<X>(args->dsum),
                                  (const C *)args->statistics->data,
                                  data_or_null<void>(args->weight),
                                  column_sums.data<C>(),
                                  1 / (C)columns,
                                  args->weight ? args->weight->dtype : GT_F32,
                                  args->rms};
  if (!norm_launch(plan, &arrays))
    return;
  if (sums_columns)
    launch_finish(args, column_sums.data(), plan.height);
  if (args->daddend && !writes_daddend)
    array_copy(args->daddend, args->dx);
}

/* For the mixes of dtypes that have no kernel: widens x and its like to f32. */
void differentiate_in_f32(const norm_backward_args *args) {
  const f32_workspace x(args->x), dx(args->x), dsum(args->x);
  if (!x || !dx || !dsum)
    return;
  norm_backward_args widened = *args;
  widened.x = &x.view;
  widened.dx = &dx.view;
  array_copy(&x.view, args->x);
  if (args->dsum) {
    widened.dsum = &dsum.view;
    array_copy(&dsum.view, args->dsum);
  }
  cuda_norm_backward(&widened);
  array_copy(args->dx, &dx.view);
}

} // namespace

void cuda_norm_backward(const norm_backward_args *args) {
  if (array_count(args->x) == 0) {
    for (const array *gradient : {args->dweight, args->dbias})
      if (gradient)
        array_fill(gradient, 0);
  } else if (norm_has_mix(args->x->dtype, args->dy->dtype)) {
    dispatch_mix(args->x->dtype, args->dy->dtype, [&](auto x_zero, auto y_zero) {
      launch_backward<decltype(x_zero), decltype(y_zero)>(args);
    });
  } else {
    differentiate_in_f32(args);
  }
}
