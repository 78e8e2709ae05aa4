#include "kernels/cuda/common/elements.cuh"
#include "kernels/cuda/common/enqueue.cuh"
#include "kernels/cuda/common/layout.cuh"
#include "kernels/cuda/common/store_whole.cuh"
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

/* A shard as evenly spaced runs of whole, aligned vectors, each of which starts a group. */
struct vector_runs {
  uint32_t vectors;
  divider vectors_each;
  uint64_t first_group, groups_between;
};

/* The same for such a shard, where placing a group takes few enough instructions that the bound is
 * memory in f16 and bf16 too. Past the end a thread reads the last vector and writes nothing. */
template <typename T>
__global__ void __launch_bounds__(THREADS)
    dropout_vectors_kernel(T *out, const T *in, vector_runs runs, random_key key,
                           uint32_t threshold, float scale) {
  constexpr int width = vector_width<T>;
  constexpr int groups = width / RANDOM_LANES;
  constexpr int batch = DROPOUT_BATCH / groups;
  const uint32_t first = blockIdx.x * (THREADS * batch) + threadIdx.x;
  packed<T> raw[batch];
  await_earlier_kernels();
#pragma unroll
  for (int k = 0; k < batch; k++)
    raw[k] = load_packed<width>(in + (size_t)min(first + k * THREADS, runs.vectors - 1) * width);
  __syncwarp(); /* or the compiler starts the loads only once it has drawn the masks */
  key = random_key_resolve(key);
#pragma unroll
  for (int k = 0; k < batch; k++) {
    const uint32_t vector = first + k * THREADS;
    const uint64_t group = runs.first_group + (uint64_t)vector * groups +
                           runs.vectors_each.quotient(vector) * runs.groups_between;
    float values[width];
    unpack(raw[k], values);
#pragma unroll
    for (int g = 0; g < groups; g++) {
      const random_bits bits = philox(key, group + g);
#pragma unroll
      for (int lane = 0; lane < RANDOM_LANES; lane++) {
        float &value = values[g * RANDOM_LANES + lane];
        value = dropout_keeps(bits.word[lane], threshold) ? value * scale : 0;
      }
    }
    const packed<T> result = pack<T>(values);
    if (vector < runs.vectors)
      store_whole(out + (size_t)vector * width, result);
  }
}

/* Gives how many elements, from the start of the shard, it has dealt with. */
template <typename T>
int64_t dropout_vectors(const dropout_args &args, const shard_runs &runs) {
  constexpr int width = vector_width<T>;
  constexpr int64_t most_vectors = 1 << 30;
  const int64_t each = runs.length / width;
  const int64_t vectors = each * runs.starts.count;
  const int64_t between = runs.starts.count > 1 ? runs.starts.stride[0][0] - runs.length : 0;
  const bool whole = runs.starts.count == 1 || (runs.starts.dims == 1 && runs.length % width == 0);
  if (!whole || vectors == 0 || vectors > most_vectors || (runs.first | between) % RANDOM_LANES ||
      !is_aligned(args.in->data) || !is_aligned(args.out->data))
    return 0;
  const vector_runs even = {(uint32_t)vectors, divider_for(each),
                            (uint64_t)runs.first / RANDOM_LANES, (uint64_t)between / RANDOM_LANES};
  enqueue(dropout_vectors_kernel<T>,
          {blocks_for(vectors * width, THREADS * DROPOUT_BATCH * RANDOM_LANES), THREADS},
          (T *)args.out->data, (const T *)args.in->data, even, args.key,
          dropout_threshold(args.probability), (float)dropout_scale(args.probability));
  return vectors * width;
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
  const int64_t count = array_count(args->out);
  if (count == 0)
    return;
  shard_runs runs = runs_of(&args->position, &args->out->shape);
  dispatch_float(args->out->dtype, [&](auto zero) {
    using T = decltype(zero);
    int64_t done = 0;
    if constexpr (vector_width<T> >= RANDOM_LANES)
      done = dropout_vectors<T>(*args, runs);
    if (done == count)
      return;
    if (done) { /* the end of the one run is left */
      runs.first += done;
      runs.length -= done;
      runs.slots = runs.slots_each = ceil_div(runs.length, RANDOM_LANES);
    }
    enqueue(dropout_kernel<T>, {blocks_for(runs.slots, THREADS * DROPOUT_BATCH), THREADS},
            (T *)args->out->data + done, (const T *)args->in->data + done, runs, args->key,
            dropout_threshold(args->probability),
            (compute_type<T>)dropout_scale(args->probability));
  });
}
