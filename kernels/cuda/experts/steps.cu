/* The steps of a mixture of experts between its products. All are bound by memory. Their grids are
 * no larger than the GPU holds, so that a buffer with no rows costs little. */
#include "kernels/cuda/common/common.cuh"
#include "kernels/cuda/common/enqueue.cuh"
#include "kernels/experts.h"
#include "kernels/map_math.h"
#include "runtime/error.h"

namespace {

constexpr int THREADS = 256;
constexpr int BLOCKS_PER_MULTIPROCESSOR = 16;
constexpr int ROWS_IN_FLIGHT = 4;

launch_shape shape_for(int64_t threads) {
  return {resident_blocks_for(threads, THREADS, BLOCKS_PER_MULTIPROCESSOR), THREADS};
}

/* Calls body(zero, width) with the most elements that every row of these arrays can be read in. */
template <typename Body>
void dispatch_rows(int64_t columns, std::initializer_list<const array *> arrays, Body body) {
  dispatch_float((*arrays.begin())->dtype, [&](auto zero) {
    constexpr int WIDTH = vector_width<decltype(zero)>;
    bool is_wide = columns % WIDTH == 0;
    for (const array *a : arrays)
      is_wide &= !a || is_aligned(a->data);
    if (is_wide)
      body(zero, std::integral_constant<int, WIDTH>{});
    else
      body(zero, std::integral_constant<int, 1>{});
  });
}

__global__ void __launch_bounds__(THREADS)
    key_kernel(route_args args, const void *choices, bool is_wide, int64_t pairs, fault *faults) {
  await_earlier_kernels();
  for (int64_t p = grid_thread(); p < pairs; p += grid_threads())
    args.out.row_of[p] = route_key(
        &args, p, is_wide ? ((const int64_t *)choices)[p] : ((const int32_t *)choices)[p], faults);
}

__global__ void __launch_bounds__(THREADS)
    order_kernel(routing out, const int32_t *keys, const int64_t *order, int64_t pairs, int chosen,
                 int64_t held) {
  await_earlier_kernels();
  for (int64_t row = grid_thread(); row < pairs; row += grid_threads()) {
    const int32_t pair = (int32_t)order[row];
    out.pair_of[row] = pair;
    out.token_of[row] = pair / chosen;
    out.row_of[pair] = (int32_t)row;
  }
  for (int64_t expert = grid_thread(); expert < held; expert += grid_threads()) {
    int64_t end = 0;
    for (int64_t high = pairs; end < high;) {
      const int64_t middle = (end + high) / 2;
      if (keys[middle] <= expert)
        end = middle + 1;
      else
        high = middle;
    }
    out.ends[expert] = (int32_t)end;
  }
}

template <map_function F, typename C>
DEVICE C apply(C a, C b) {
  if constexpr (std::is_same_v<C, float>)
    return map_f32(F, a, b, 0);
  else
    return map_f64(F, a, b, 0);
}

template <map_function F, map_function SLOPE, typename C, int N>
DEVICE void activate_as(const C (&x)[N], C (&y)[N], C (&gradient)[N]) {
#pragma unroll
  for (int i = 0; i < N; i++) {
    y[i] = apply<F, C>(x[i], 0);
    gradient[i] = apply<SLOPE, C>(gradient[i], x[i]);
  }
}

/* Also multiplies `gradient` by the slope, which costs nothing if that is never read. */
template <typename C, int N>
DEVICE void activate(map_function f, const C (&x)[N], C (&y)[N], C (&gradient)[N]) {
  if (f == MAP_SILU)
    activate_as<MAP_SILU, MAP_SILU_GRAD>(x, y, gradient);
  else if (f == MAP_GELU_TANH)
    activate_as<MAP_GELU_TANH, MAP_GELU_TANH_GRAD>(x, y, gradient);
  else if (f == MAP_GELU)
    activate_as<MAP_GELU, MAP_GELU_GRAD>(x, y, gradient);
  else
    activate_as<MAP_RELU, MAP_RELU_GRAD>(x, y, gradient);
}

template <typename T>
struct gate_problem {
  T *gated, *before_gradient;
  const T *before;
  const compute_type<T> *weights;
  compute_type<T> *weights_gradient;
  const int32_t *pair_of;
  int64_t hidden;
  row_groups groups;
  map_function activation;
};

/* A warp for each row. */
template <typename T, int N, bool BACKWARD>
__global__ void __launch_bounds__(THREADS) gate_kernel(const __grid_constant__ gate_problem<T> p) {
  using C = compute_type<T>;
  await_earlier_kernels();
  const int64_t rows = groups_start(&p.groups, p.groups.groups);
  const int lane = threadIdx.x % WARP_THREADS;
  for (int64_t row = grid_thread() / WARP_THREADS; row < rows;
       row += grid_threads() / WARP_THREADS) {
    const int32_t pair = p.pair_of[row];
    const C weight = p.weights[pair];
    C sum = 0;
    for (int64_t column = lane * N; column < p.hidden; column += WARP_THREADS * N) {
      const int64_t at = 2 * row * p.hidden + column;
      T *gated = p.gated + row * p.hidden + column;
      C gate[N], up[N], given[N] = {}, active[N], gate_gradient[N], up_gradient[N];
      load_vector(p.before + at, gate);
      load_vector(p.before + at + p.hidden, up);
      if (BACKWARD)
        load_vector(gated, given);
#pragma unroll
      for (int i = 0; i < N; i++)
        gate_gradient[i] = given[i] * weight * up[i];
      activate(p.activation, gate, active, gate_gradient);
#pragma unroll
      for (int i = 0; i < N; i++) {
        up_gradient[i] = given[i] * weight * active[i];
        active[i] *= up[i];
        sum += active[i] * given[i];
        active[i] *= weight;
      }
      store_vector(gated, active);
      if (BACKWARD) {
        store_vector(p.before_gradient + at, gate_gradient);
        store_vector(p.before_gradient + at + p.hidden, up_gradient);
      }
    }
    if (BACKWARD) {
      sum = warp_reduce(sum);
      if (lane == 0)
        p.weights_gradient[pair] = sum;
    }
  }
}

/* A warp for each token and run of columns. */
template <typename T, int N>
__global__ void __launch_bounds__(THREADS)
    combine_kernel(T *out, const T *rows, const int32_t *row_of, int64_t tokens, int64_t width,
                   int64_t runs, int chosen, const __grid_constant__ row_groups groups) {
  using C = compute_type<T>;
  await_earlier_kernels();
  const uint64_t live = groups_start(&groups, groups.groups);
  if (groups.first_row > 0 && live == 0)
    return;
  for (int64_t item = grid_thread() / WARP_THREADS; item < tokens * runs;
       item += grid_threads() / WARP_THREADS) {
    const int64_t token = item / runs;
    const int64_t column = ((item - token * runs) * WARP_THREADS + threadIdx.x % WARP_THREADS) * N;
    if (column >= width)
      continue;
    C sums[N] = {};
    if (groups.first_row > 0)
      load_vector(out + token * width + column, sums);
    for (int first = 0; first < chosen; first += ROWS_IN_FLIGHT) {
      packed<T, N> terms[ROWS_IN_FLIGHT] = {};
#pragma unroll
      for (int j = 0; j < ROWS_IN_FLIGHT; j++) {
        const uint64_t row =
            first + j < chosen ? row_of[token * chosen + first + j] - groups.first_row : -1;
        if (row < live)
          terms[j] = load_packed<N>(rows + row * width + column);
      }
#pragma unroll
      for (int j = 0; j < ROWS_IN_FLIGHT; j++) {
        C values[N];
        unpack(terms[j], values);
#pragma unroll
        for (int i = 0; i < N; i++)
          sums[i] += values[i];
      }
    }
    store_vector(out + token * width + column, sums);
  }
}

} // namespace

/* The keys are sorted, stably, from where the rows' numbers will go. */
void cuda_route(const route_args *args) {
  const int64_t pairs = array_count(args->choices);
  const gt_shape shape = {2, {1, pairs}};
  const workspace memory((pairs + 1) * (sizeof(int64_t) + sizeof(int32_t)));
  if (!memory)
    return;
  const array keys = array_dense(args->out.row_of, GT_I32, GT_CUDA, &shape);
  const array order = array_dense(memory.data(), GT_I64, GT_CUDA, &shape);
  const array sorted = array_dense(memory.data<int64_t>() + pairs, GT_I32, GT_CUDA, &shape);
  const sort_args sorting = {&sorted, &order, &keys, false};
  const uint64_t errors = error_count();
  enqueue(key_kernel, shape_for(pairs + 1), *args, (const void *)args->choices->data,
          args->choices->dtype == GT_I64, pairs, fault_record(GT_CUDA));
  cuda_sort(&sorting);
  if (error_count() == errors)
    enqueue(order_kernel, shape_for(pairs + args->held + 1), args->out,
            (const int32_t *)sorted.data, (const int64_t *)order.data, pairs,
            (int)args->choices->shape.dims[1], args->held);
}

void cuda_gate(const gate_args *args) {
  const int64_t hidden = args->gated->shape.dims[1];
  if (args->groups.rows == 0)
    return;
  dispatch_rows(hidden, {args->gated, args->before, args->before_gradient}, [&](auto zero, auto n) {
    using T = decltype(zero);
    using C = compute_type<T>;
    constexpr int N = decltype(n)::value;
    const bool backward = args->before_gradient;
    const gate_problem<T> p = {(T *)args->gated->data,
                               backward ? (T *)args->before_gradient->data : nullptr,
                               (const T *)args->before->data,
                               (const C *)args->weights->data,
                               backward ? (C *)args->weights_gradient->data : nullptr,
                               args->pair_of,
                               hidden,
                               args->groups,
                               args->activation};
    enqueue(backward ? gate_kernel<T, N, true> : gate_kernel<T, N, false>,
            shape_for(args->groups.rows * WARP_THREADS), p);
  });
}

void cuda_combine(const combine_args *args) {
  const int64_t tokens = args->out->shape.dims[0], width = args->out->shape.dims[1];
  if (tokens == 0 || width == 0)
    return;
  dispatch_rows(width, {args->out, args->rows}, [&](auto zero, auto n) {
    using T = decltype(zero);
    constexpr int N = decltype(n)::value;
    const int64_t runs = ceil_div(width, WARP_THREADS * N);
    enqueue(combine_kernel<T, N>, shape_for(tokens * runs * WARP_THREADS), (T *)args->out->data,
            (const T *)args->rows->data, args->row_of, tokens, width, runs, (int)args->chosen,
            args->groups);
  });
}
