#include "kernels/cuda/common/common.cuh"
#include "kernels/cuda/common/enqueue.cuh"

namespace {

constexpr int THREADS = 256;
constexpr int WIDTH = 4;
constexpr int UPDATE_CHUNK = 4 * THREADS * WIDTH;
constexpr int NORM_CHUNK = 16 * THREADS * WIDTH;
/* With a kernel's other arguments, a list stays within the 4 KiB that every driver takes. */
constexpr int LIST_BYTES = 3968;

/* The arrays of one launch. A block takes one chunk of one of them. */
template <typename Item, int Chunk>
struct item_list {
  static constexpr int CAPACITY = LIST_BYTES / (sizeof(Item) + sizeof(unsigned));
  int count;
  unsigned blocks;
  unsigned first_block[CAPACITY];
  Item items[CAPACITY];

  /* Finds this block's item, and where its chunk starts. */
  DEVICE const Item &find(int64_t *start) const {
    int found = 0;
    for (int step = 1 << (31 - __clz(count)); step > 0; step /= 2)
      if (found + step < count && first_block[found + step] <= blockIdx.x)
        found += step;
    *start = (int64_t)(blockIdx.x - first_block[found]) * Chunk;
    return items[found];
  }

  /* Calls `body(index, values)` on this thread's share of the chunk, with an array to hold it. */
  template <typename C, int Unroll, typename Body>
  static DEVICE void walk(const Item &item, int64_t start, Body body) {
    const int length = (int)min(item.count - start, int64_t{Chunk});
    const int in_vectors = item.aligned ? length / WIDTH * WIDTH : 0;
#pragma unroll Unroll
    for (int i = threadIdx.x * WIDTH; i < in_vectors; i += THREADS * WIDTH)
      body(start + i, packed<C, WIDTH>{});
#pragma unroll 1
    for (int i = in_vectors + threadIdx.x; i < length; i += THREADS)
      body(start + i, packed<C, 1>{});
  }
};

/* Calls `launch(zero, list)` on lists of one dtype, which between them hold every array that has
 * elements. `item_of(i)` describes array i. */
template <typename List, typename ArrayOf, typename ItemOf, typename Launch>
void for_each_list(int count, int chunk, ArrayOf array_of, ItemOf item_of, Launch launch) {
  for (const gt_dtype dtype : {GT_F16, GT_BF16, GT_F32, GT_F64}) {
    for (int i = 0; i < count;) {
      List list;
      list.count = 0;
      list.blocks = 0;
      for (; i < count && list.count < List::CAPACITY; i++) {
        const array *a = array_of(i);
        if (a->dtype != dtype || array_count(a) == 0)
          continue;
        list.first_block[list.count] = list.blocks;
        list.items[list.count++] = item_of(i);
        list.blocks += blocks_for(array_count(a), chunk);
      }
      if (list.count > 0)
        dispatch_float(dtype, [&](auto zero) { launch(zero, list); });
    }
  }
}

struct norm_item {
  const void *data;
  int64_t count : 63;
  uint64_t aligned : 1;
};
using norm_list = item_list<norm_item, NORM_CHUNK>;

/* Sums each chunk in f64, where no square of a finite f32 overflows. The bound is memory. */
template <typename T>
__global__ void __launch_bounds__(THREADS)
    squares_kernel(const __grid_constant__ norm_list list, double *sums) {
  await_earlier_kernels();
  int64_t start = 0;
  const norm_item item = list.find(&start);
  double sum = 0;
  norm_list::walk<double, 8>(item, start, [&](int64_t index, auto values) {
    load_vector((const T *)item.data + index, values.element);
    for (const double x : values.element)
      sum += x * x;
  });
  sum = block_reduce(sum);
  if (threadIdx.x == 0)
    sums[blockIdx.x] = sum;
}

/* One block. The bound is latency. */
__global__ void __launch_bounds__(MOST_BLOCK_THREADS)
    total_kernel(double *out, const double *sums, int count) {
  await_earlier_kernels();
  double sum = 0;
#pragma unroll 4
  for (int i = threadIdx.x; i < count; i += MOST_BLOCK_THREADS)
    sum += sums[i];
  sum = block_reduce(sum);
  if (threadIdx.x == 0)
    *out = sum;
}

struct listed_item {
  void *parameter, *mean, *square, *max_square, *low;
  const void *gradient;
  const update_settings *settings;
  const double *gradient_factor;
  float *maximum;
  int64_t count;
  bool low_is_f16, aligned;
};
using update_list = item_list<listed_item, UPDATE_CHUNK>;

/* What both rules take from the settings. A rule is made once for a block, in f64, and then steps
 * one element at a time. */
template <typename C>
struct common_terms {
  C sign, decay, penalty;

  static DEVICE common_terms make(const update_settings &s, double lr) {
    const bool decoupled = s.decoupled != 0;
    return {(C)(s.maximize != 0 ? -1 : 1), (C)(decoupled ? 1 - lr * s.weight_decay : 1),
            (C)(decoupled ? 0 : s.weight_decay)};
  }
};

template <typename C>
struct adamw_rule {
  static constexpr bool HAS_SQUARE = true;
  common_terms<C> common;
  C step_size, root_correction, mean_rate, beta2, square_rate, epsilon;
  bool has_mean, has_max;

  static DEVICE adamw_rule make(const listed_item &item, const update_settings &s, double lr) {
    const bool corrects = s.bias_correction != 0;
    return {common_terms<C>::make(s, lr),
            (C)(corrects ? lr / (1 - pow(s.beta1, s.step)) : lr),
            (C)(corrects ? sqrt(1 - pow(s.beta2, s.step)) : 1),
            (C)(1 - s.beta1),
            (C)s.beta2,
            (C)(1 - s.beta2),
            (C)s.epsilon,
            true,
            item.max_square && s.amsgrad != 0};
  }

  /* Without amsgrad, `most` starts as 0. */
  DEVICE C step(C parameter, C g, C &mean, C &square, C &most) const {
    if (common.penalty != 0)
      g += common.penalty * parameter;
    mean += (g - mean) * mean_rate;
    square = square * beta2 + g * g * square_rate;
    most = most > square ? most : square;
    const C denominator = sqrt(most) / root_correction + epsilon;
    return parameter * common.decay - step_size * (mean / denominator);
  }
};

template <typename C>
struct sgd_rule {
  static constexpr bool HAS_SQUARE = false;
  static constexpr bool has_max = false;
  common_terms<C> common;
  C lr, momentum, kept;
  bool has_mean, nesterov;

  static DEVICE sgd_rule make(const listed_item &item, const update_settings &s, double lr) {
    const bool has_mean = item.mean && s.momentum != 0;
    return {common_terms<C>::make(s, lr),
            (C)lr,
            (C)s.momentum,
            (C)(has_mean && s.step > 1 ? 1 - s.dampening : 1),
            has_mean,
            has_mean && s.nesterov != 0};
  }

  DEVICE C step(C parameter, C g, C &mean, C &, C &) const {
    g += common.penalty * parameter;
    mean = mean * momentum + g * kept;
    return parameter * common.decay - lr * (nesterov ? g + momentum * mean : mean);
  }
};

/* Never contracted with a later add, so a rank that scaled its gradient beforehand gets these bits.
 */
DEVICE float rounded_product(float a, float b) {
  return __fmul_rn(a, b);
}

DEVICE double rounded_product(double a, double b) {
  return __dmul_rn(a, b);
}

/* A thread updates a vector at a time, with all its loads in flight together. The bound is memory.
 */
template <typename T, template <typename> typename Rule, typename C = compute_type<T>>
__global__ void __launch_bounds__(THREADS)
    update_kernel(const __grid_constant__ update_list list, update_args args) {
  __shared__ Rule<C> rule;
  await_earlier_kernels();
  int64_t start = 0;
  const listed_item &item = list.find(&start);
  if (threadIdx.x == 0)
    rule = Rule<C>::make(item, *item.settings, *args.lr * item.settings->lr_factor);
  const double scale = args.gradient_scale ? *args.gradient_scale : 1;
  if (scale < 0)
    return;
  const C size = (C)(item.gradient_factor ? *item.gradient_factor : scale);
  __syncthreads();
  const C factor = size * rule.common.sign;
  const bool has_mean = Rule<C>::HAS_SQUARE || rule.has_mean;
  const bool has_max = rule.has_max;
  uint32_t largest = 0;
  update_list::walk<C, 1>(item, start, [&](int64_t index, auto zeros) {
    decltype(zeros.element) parameter, gradient, mean = {}, square = {}, most = {};
    load_vector((const T *)item.parameter + index, parameter);
    load_vector((const T *)item.gradient + index, gradient);
    if (has_mean)
      load_vector((const C *)item.mean + index, mean);
    if (Rule<C>::HAS_SQUARE)
      load_vector((const C *)item.square + index, square);
    if (has_max)
      load_vector((const C *)item.max_square + index, most);
#pragma unroll
    for (int j = 0; j < (int)(sizeof zeros / sizeof(C)); j++) {
      const C g = rounded_product(gradient[j], factor);
      const C updated = rule.step(parameter[j], g, mean[j], square[j], most[j]);
      parameter[j] = convert<C>(convert<T>(updated));
      largest = max(largest, magnitude_bits((float)parameter[j]));
    }
    store_vector((T *)item.parameter + index, parameter);
    if (has_mean)
      store_vector((C *)item.mean + index, mean);
    if (Rule<C>::HAS_SQUARE)
      store_vector((C *)item.square + index, square);
    if (has_max)
      store_vector((C *)item.max_square + index, most);
    if (item.low && item.low_is_f16)
      store_vector((f16 *)item.low + index, parameter);
    else if (item.low)
      store_vector((bf16 *)item.low + index, parameter);
  });
  if (item.maximum)
    raise_to_block_maximum(item.maximum, largest);
}

bool holds_vectors(const void *data, gt_dtype dtype) {
  return is_aligned(data, min64(WIDTH * gt_dtype_size(dtype), VECTOR_BYTES));
}

listed_item listed_item_of(const update_item &from) {
  const gt_dtype dtype = from.parameter.dtype;
  const bool aligned = holds_vectors(from.parameter.data, dtype) &&
                       holds_vectors(from.gradient, dtype) && is_aligned(from.mean) &&
                       is_aligned(from.square) && is_aligned(from.max_square) &&
                       holds_vectors(from.low, GT_F16);
  return {from.parameter.data,
          from.mean,
          from.square,
          from.max_square,
          from.low,
          from.gradient,
          from.settings,
          from.gradient_factor,
          from.maximum,
          array_count(&from.parameter),
          from.low_dtype == GT_F16,
          aligned};
}

} // namespace

void cuda_squared_norm(const squared_norm_args *args) {
  int chunks = 0;
  for (int i = 0; i < args->count; i++)
    chunks += (int)blocks_for(array_count(&args->arrays[i]), NORM_CHUNK);
  const workspace sums(chunks * sizeof(double));
  if (!sums)
    return;
  double *next = sums.data<double>();
  const auto item_of = [&](int i) {
    const array &a = args->arrays[i];
    return norm_item{a.data, array_count(&a), holds_vectors(a.data, a.dtype)};
  };
  for_each_list<norm_list>(
      args->count, NORM_CHUNK, [&](int i) { return &args->arrays[i]; }, item_of,
      [&](auto zero, const norm_list &list) {
        enqueue(squares_kernel<decltype(zero)>, {list.blocks, THREADS}, list, next);
        next += list.blocks;
      });
  enqueue(total_kernel, {1, MOST_BLOCK_THREADS}, args->out, sums.data<double>(), chunks);
}

void cuda_update(const update_args *args) {
  for_each_list<update_list>(
      args->count, UPDATE_CHUNK, [&](int i) { return &args->items[i].parameter; },
      [&](int i) { return listed_item_of(args->items[i]); },
      [&](auto zero, const update_list &list) {
        using T = decltype(zero);
        if (args->kind == UPDATE_SGD)
          enqueue(update_kernel<T, sgd_rule>, {list.blocks, THREADS}, list, *args);
        else
          enqueue(update_kernel<T, adamw_rule>, {list.blocks, THREADS}, list, *args);
      });
}
