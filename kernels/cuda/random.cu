#include "kernels/cuda/elements.cuh"
#include "kernels/cuda/enqueue.cuh"
#include "kernels/cuda/layout.cuh"
#include "kernels/random_math.h"

namespace {

constexpr int THREADS = 256;
constexpr int DROPOUT_BATCH = 4;

/* The part of one group of random values that a run of the shard holds. */
struct group_place {
  uint64_t group;
  int64_t start;  /* where lane 0 would be in the shard */
  int begin, end; /* the lanes that are in the run */
};

/* A shard as runs that are contiguous in the whole tensor. Each has a slot for every group that it
 * could touch. */
struct shard_runs {
  wide_layout<1> starts;
  int64_t first, length, slots_each, slots;

  DEVICE group_place place(int64_t slot) const {
    if (slot >= slots)
      return {};
    int64_t run = 0;
    int64_t start[1] = {0};
    if (starts.count > 1) {
      run = (uint64_t)slot / slots_each;
      starts.locate(run, start);
    }
    const uint64_t index = first + start[0];
    const uint64_t group = index / RANDOM_LANES + (slot - run * slots_each);
    const int64_t along = group * RANDOM_LANES - index;
    return {group, run * length + along, (int)max(-along, int64_t{0}),
            (int)min(length - along, int64_t{RANDOM_LANES})};
  }
};

shard_runs runs_of(const shard_position *position, const gt_shape *shape) {
  int64_t first = 0;
  array starts = shard_indices(position, shape, &first);
  const int64_t length = last_stride(starts) == 1 ? last_size(starts) : 1;
  starts.shape.dims[starts.shape.ndim - 1] /= length;
  arrays_coalesce(&starts, 1);
  int64_t steps = first;
  for (int d = 0; d < starts.shape.ndim; d++)
    steps |= starts.shape.dims[d] > 1 ? starts.stride[d] : 0;
  const int64_t lead = steps % RANDOM_LANES ? RANDOM_LANES - 1 : 0;
  const int64_t slots_each = ceil_div(lead + length, RANDOM_LANES);
  return {wide_layout<1>(&starts), first, length, slots_each, slots_each * array_count(&starts)};
}

/* A thread for each group. The bound is Philox's integer arithmetic. */
template <typename C>
__global__ void __launch_bounds__(THREADS)
    random_kernel(elements out, const __grid_constant__ shard_runs runs, random_key key,
                  random_distribution distribution, int64_t low, int64_t high) {
  await_earlier_kernels();
  const group_place place = runs.place(grid_thread());
  key = random_key_resolve(key);
  C values[RANDOM_LANES];
  if constexpr (std::is_same_v<C, float>)
    random_group_f32(key, place.group, distribution, out.dtype, values);
  else if constexpr (std::is_same_v<C, double>)
    random_group_f64(key, place.group, distribution, values);
  else
    random_group_i64(key, place.group, low, high, values);
  with_type<1>(out.dtype, [&](auto zero) {
    using T = decltype(zero);
#pragma unroll
    for (int lane = 0; lane < RANDOM_LANES; lane++)
      if (lane >= place.begin && lane < place.end)
        ((T *)out.data)[place.start + lane] = convert<T>(values[lane]);
  });
}

template <typename T>
DEVICE bool is_whole_vector(const T *data, const group_place &place) {
  return place.end - place.begin == RANDOM_LANES &&
         is_aligned(data + place.start, alignof(packed<T, RANDOM_LANES>));
}

/* A thread starts the loads of a few groups, then draws their masks. The bound is memory in f32 and
 * Philox in f16 and bf16. */
template <typename T>
__global__ void __launch_bounds__(THREADS)
    dropout_kernel(T *out, const T *in, const __grid_constant__ shard_runs runs, random_key key,
                   uint32_t threshold, compute_type<T> scale) {
  await_earlier_kernels();
  group_place places[DROPOUT_BATCH];
  packed<T, RANDOM_LANES> raw[DROPOUT_BATCH] = {};
#pragma unroll
  for (int k = 0; k < DROPOUT_BATCH; k++) {
    places[k] = runs.place(((int64_t)blockIdx.x * DROPOUT_BATCH + k) * THREADS + threadIdx.x);
    if (is_whole_vector(in, places[k]))
      raw[k] = load_packed<RANDOM_LANES>(in + places[k].start);
  }
  key = random_key_resolve(key);
#pragma unroll
  for (int k = 0; k < DROPOUT_BATCH; k++) {
    const group_place &place = places[k];
    const random_bits bits = philox(key, place.group);
    const auto drop = [&](int lane, compute_type<T> value) {
      return dropout_keeps(bits.word[lane], threshold) ? value * scale : 0;
    };
    if (is_whole_vector(in, place) && is_whole_vector(out, place)) {
      compute_type<T> values[RANDOM_LANES];
      unpack(raw[k], values);
      for (int lane = 0; lane < RANDOM_LANES; lane++)
        values[lane] = drop(lane, values[lane]);
      store_vector(out + place.start, values);
      continue;
    }
#pragma unroll
    for (int lane = 0; lane < RANDOM_LANES; lane++)
      if (lane >= place.begin && lane < place.end)
        out[place.start + lane] =
            convert<T>(drop(lane, convert<compute_type<T>>(in[place.start + lane])));
  }
}

} // namespace

void cuda_random(const random_args *args) {
  if (array_count(args->out) == 0)
    return;
  const shard_runs runs = runs_of(&args->position, &args->out->shape);
  const bool integer = args->distribution == RANDOM_INTEGER;
  dispatch_compute(integer ? GT_I64 : dtype_compute(args->out->dtype), [&](auto zero) {
    enqueue(random_kernel<decltype(zero)>, {blocks_for(runs.slots, THREADS), THREADS},
            elements_of(args->out), runs, args->key, args->distribution, args->low, args->high);
  });
}

void cuda_dropout(const dropout_args *args) {
  if (array_count(args->out) == 0)
    return;
  const shard_runs runs = runs_of(&args->position, &args->out->shape);
  dispatch_float(args->out->dtype, [&](auto zero) {
    using T = decltype(zero);
    enqueue(dropout_kernel<T>, {blocks_for(runs.slots, THREADS * DROPOUT_BATCH), THREADS},
            (T *)args->out->data, (const T *)args->in->data, runs, args->key,
            dropout_threshold(args->probability),
            (compute_type<T>)dropout_scale(args->probability));
  });
}
