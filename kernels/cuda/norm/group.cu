/* Group norm in three kernels, forward and backward alike. The first takes two sums over each chunk
 * of each plane, which is one channel of one image. The second merges a group's sums, and gives
 * each plane the coefficients of a line, which the third applies. The bound is memory. */
#include "kernels/cuda/common/common.cuh"
#include "kernels/cuda/common/enqueue.cuh"
#include "kernels/group_norm.h"

namespace {

constexpr int THREADS = 256;
constexpr int BATCH = 4;
/* A chunk's sums are taken around its first element, which costs more digits the longer it is. */
constexpr int LONGEST_CHUNK = 4096;

/* Forward, a chunk's mean and squared deviation. Backward, its sums of dy and of dy (x - mean). */
template <typename C>
struct alignas(2 * sizeof(C)) pair_of {
  C first, second;
};

/* out = (x - centre) * slope + shift + dy * gain. */
template <typename C>
struct alignas(VECTOR_BYTES) line {
  C centre, slope, shift, gain;
};

template <typename T>
struct problem {
  using C = compute_type<T>;
  T *out;
  const T *x, *dy;
  const C *weight, *bias;
  C *statistics, *dweight, *dbias;
  pair_of<C> *sums; /* [planes, chunks] */
  line<C> *lines;   /* [planes] */
  int64_t images, channels, length, group_channels, chunks;
  int chunk_length;
  int lanes; /* row-major: threads to a chunk. Channels-last: threads to a pixel */
  int tiles; /* channels-last: blocks to a pixel */
  double epsilon;
};

/* A thread's vectors, which are `step` apart and belong to one chunk. In a row-major array they are
 * of one plane, and in a channels-last one of Width planes. */
template <int Width, bool ChannelsLast>
struct share {
  int64_t plane, chunk, chunk_start, first, step;
  int length, count, member; /* of the chunk; of its vectors; its place among the chunk's threads */

  template <typename T>
  DEVICE share(const problem<T> &p, uint64_t block) {
    bool exists;
    int members, extent;
    if constexpr (ChannelsLast) {
      const uint64_t piece = block / p.tiles;
      const int64_t image = piece / p.chunks;
      const int64_t channel = ((block - piece * p.tiles) * p.lanes + threadIdx.x % p.lanes) * Width;
      chunk = piece - image * p.chunks;
      members = THREADS / p.lanes;
      member = threadIdx.x / p.lanes;
      exists = member < members && channel < p.channels;
      plane = image * p.channels + channel;
      chunk_start = (image * p.length + chunk * p.chunk_length) * p.channels + channel;
      step = p.channels;
    } else {
      const uint64_t team = block * (THREADS / p.lanes) + threadIdx.x / p.lanes;
      plane = team / p.chunks;
      chunk = team - plane * p.chunks;
      members = p.lanes;
      member = threadIdx.x % p.lanes;
      exists = plane < p.images * p.channels;
      chunk_start = plane * p.length + chunk * p.chunk_length;
      step = Width;
    }
    length = exists ? (int)min((int64_t)p.chunk_length, p.length - chunk * p.chunk_length) : 0;
    extent = ChannelsLast ? length : length / Width;
    count = extent > member ? (extent - member + members - 1) / members : 0;
    first = chunk_start + member * step;
    step *= members;
  }

  /* Calls body(offset, x, dy) for each vector, with a batch of loads in flight. */
  template <bool Backward, typename T, typename Body>
  DEVICE void visit(const problem<T> &p, Body body) const {
    for (int i = 0; i < count; i += BATCH) {
      packed<T, Width> raw[BATCH], raw_dy[BATCH];
#pragma unroll
      for (int k = 0; k < BATCH; k++) {
        const int64_t offset = first + (i + k < count ? i + k : i) * step;
        raw[k] = load_packed<Width>(p.x + offset);
        raw_dy[k] = Backward ? load_packed<Width>(p.dy + offset) : raw[k];
      }
#pragma unroll
      for (int k = 0; k < BATCH; k++) {
        compute_type<T> x[Width], dy[Width];
        unpack(raw[k], x);
        unpack(raw_dy[k], dy);
        if (i + k < count)
          body(first + (i + k) * step, x, dy);
      }
    }
  }
};

template <typename T, int Width, bool ChannelsLast, bool Backward>
__global__ void __launch_bounds__(THREADS) sum_kernel(const __grid_constant__ problem<T> p) {
  using C = compute_type<T>;
  constexpr int PLANES = ChannelsLast ? Width : 1;
  await_earlier_kernels();
  const share<Width, ChannelsLast> mine(p, blockIdx.x);
  C centre[PLANES] = {}, first[PLANES] = {}, second[PLANES] = {};
#pragma unroll
  for (int j = 0; j < PLANES; j++)
    if (mine.length > 0)
      centre[j] = Backward ? p.statistics[(uint64_t)(mine.plane + j) / p.group_channels * 2]
                           : convert<C>(p.x[mine.chunk_start + j]);
  mine.template visit<Backward>(p, [&](int64_t, const C(&x)[Width], const C(&dy)[Width]) {
#pragma unroll
    for (int j = 0; j < Width; j++) {
      const C centred = x[j] - centre[j % PLANES];
      const C term = Backward ? dy[j] : centred;
      first[j % PLANES] += term;
      second[j % PLANES] += term * centred;
    }
  });
  if constexpr (ChannelsLast) {
    __shared__ pair_of<C> parts[Width][THREADS];
#pragma unroll
    for (int j = 0; j < Width; j++)
      parts[j][threadIdx.x] = {first[j], second[j]};
    __syncthreads();
    for (int other = threadIdx.x + p.lanes; mine.member == 0 && other < THREADS; other += p.lanes) {
#pragma unroll
      for (int j = 0; j < Width; j++) {
        first[j] += parts[j][other].first;
        second[j] += parts[j][other].second;
      }
    }
  } else {
    first[0] = warp_reduce(first[0], plus{}, p.lanes);
    second[0] = warp_reduce(second[0], plus{}, p.lanes);
  }
  if (mine.member != 0 || mine.length == 0)
    return;
#pragma unroll
  for (int j = 0; j < PLANES; j++) {
    const C offset = first[j] / mine.length;
    p.sums[(mine.plane + j) * p.chunks + mine.chunk] =
        Backward ? pair_of<C>{first[j], second[j]}
                 : pair_of<C>{centre[j] + offset, second[j] - first[j] * offset};
  }
}

/* A block takes a group of an image, in f64. */
template <typename T>
__global__ void __launch_bounds__(THREADS) merge_kernel(const __grid_constant__ problem<T> p) {
  using C = compute_type<T>;
  await_earlier_kernels();
  const int64_t plane = blockIdx.x * p.group_channels;
  const pair_of<C> *sums = p.sums + plane * p.chunks;
  const double centre = sums[0].first;
  double first = 0, second = 0;
#pragma unroll 4
  for (int64_t i = threadIdx.x; i < p.group_channels * p.chunks; i += blockDim.x) {
    const int64_t before = (uint64_t)i % p.chunks * p.chunk_length;
    const double length = (double)min((int64_t)p.chunk_length, p.length - before);
    const pair_of<C> part = sums[i];
    first += length * (part.first - centre);
    second += part.second + length * (part.first - centre) * (part.first - centre);
  }
  const double count = (double)(p.group_channels * p.length);
  const double offset = block_reduce(first) / count;
  const double variance = block_reduce(second) / count - offset * offset;
  const C mean = (C)(centre + offset);
  const C rstd = (C)rsqrt((variance < 0 ? 0 : variance) + p.epsilon);
  if (threadIdx.x == 0) {
    p.statistics[2 * (int64_t)blockIdx.x] = mean;
    p.statistics[2 * (int64_t)blockIdx.x + 1] = rstd;
  }
  for (int64_t i = threadIdx.x; i < p.group_channels; i += blockDim.x) {
    const int64_t channel = (uint64_t)(plane + i) % p.channels;
    p.lines[plane + i] = {mean, rstd * (p.weight ? p.weight[channel] : 1),
                          p.bias ? p.bias[channel] : 0, 0};
  }
}

/* The same for the gradient, where a warp takes a plane. */
template <typename T>
__global__ void __launch_bounds__(THREADS)
    merge_backward_kernel(const __grid_constant__ problem<T> p) {
  using C = compute_type<T>;
  await_earlier_kernels();
  const int64_t plane = blockIdx.x * p.group_channels;
  const C mean = p.statistics[2 * (int64_t)blockIdx.x];
  const double rstd = p.statistics[2 * (int64_t)blockIdx.x + 1];
  const auto weight = [&](int64_t i) -> double {
    return p.weight ? p.weight[(uint64_t)(plane + i) % p.channels] : 1;
  };
  const int lane = threadIdx.x % WARP_THREADS;
  double first = 0, second = 0;
  for (int64_t i = threadIdx.x / WARP_THREADS; i < p.group_channels;
       i += blockDim.x / WARP_THREADS) {
    double dbias = 0, dweight = 0;
#pragma unroll 4
    for (int64_t chunk = lane; chunk < p.chunks; chunk += WARP_THREADS) {
      const pair_of<C> part = p.sums[(plane + i) * p.chunks + chunk];
      dbias += part.first;
      dweight += part.second;
    }
    dbias = warp_reduce(dbias);
    dweight = warp_reduce(dweight) * rstd;
    if (lane == 0) {
      p.dbias[plane + i] = (C)dbias;
      p.dweight[plane + i] = (C)dweight;
      first += dbias * weight(i);
      second += dweight * weight(i);
    }
  }
  const double scale = -rstd / (double)(p.group_channels * p.length);
  const C shift = (C)(block_reduce(first) * scale);
  const C slope = (C)(block_reduce(second) * scale * rstd);
  for (int64_t i = threadIdx.x; i < p.group_channels; i += blockDim.x)
    p.lines[plane + i] = {mean, slope, shift, (C)(rstd * weight(i))};
}

/* It goes from the end, where the cache still holds what the sums read last. */
template <typename T, int Width, bool ChannelsLast, bool Backward>
__global__ void __launch_bounds__(THREADS) apply_kernel(const __grid_constant__ problem<T> p) {
  using C = compute_type<T>;
  constexpr int PLANES = ChannelsLast ? Width : 1;
  await_earlier_kernels();
  const share<Width, ChannelsLast> mine(p, gridDim.x - 1 - blockIdx.x);
  if (mine.count == 0)
    return;
  line<C> lines[PLANES];
#pragma unroll
  for (int j = 0; j < PLANES; j++)
    lines[j] = p.lines[mine.plane + j];
  mine.template visit<Backward>(p, [&](int64_t offset, const C(&x)[Width], const C(&dy)[Width]) {
    C out[Width];
#pragma unroll
    for (int j = 0; j < Width; j++) {
      const line<C> &l = lines[j % PLANES];
      out[j] = (x[j] - l.centre) * l.slope + l.shift;
      if (Backward)
        out[j] += dy[j] * l.gain;
    }
    store_vector(p.out + offset, out);
  });
}

template <typename T, int Width, bool ChannelsLast, bool Backward>
void run(problem<T> p) {
  using C = compute_type<T>;
  const int64_t planes = p.images * p.channels;
  if (ChannelsLast) {
    p.tiles = (int)ceil_div(p.channels / Width, THREADS / 4);
    p.lanes = (int)ceil_div(p.channels / Width, p.tiles);
    const int64_t batch = THREADS / p.lanes * BATCH;
    const int64_t wanted = ceil_div(16 * (int64_t)gpu.multiprocessors, p.images * p.tiles);
    const int64_t batches = max64(ceil_div(p.length, wanted * batch), 2);
    p.chunk_length = (int)min64(batches * batch, LONGEST_CHUNK);
  } else {
    p.lanes = power_of_two_for(p.length / (Width * BATCH), WARP_THREADS);
    p.chunk_length = 2 * BATCH * WARP_THREADS * Width;
  }
  p.chunks = ceil_div(p.length, p.chunk_length);
  const workspace memory(planes * (sizeof(line<C>) + p.chunks * sizeof(pair_of<C>)));
  if (!memory)
    return;
  p.lines = memory.data<line<C>>();
  p.sums = (pair_of<C> *)(p.lines + planes);
  const launch_shape sweep = {ChannelsLast ? blocks_for(p.images * p.chunks * p.tiles)
                                           : blocks_for(planes * p.chunks * p.lanes, THREADS),
                              THREADS};
  const int64_t mergers = p.group_channels * (Backward ? WARP_THREADS : p.chunks);
  enqueue(sum_kernel<T, Width, ChannelsLast, Backward>, sweep, p);
  enqueue(Backward ? merge_backward_kernel<T> : merge_kernel<T>,
          {blocks_for(planes / p.group_channels),
           power_of_two_for(max64(mergers, WARP_THREADS), THREADS)},
          p);
  enqueue(apply_kernel<T, Width, ChannelsLast, Backward>, sweep, p);
}

template <bool Backward, typename T>
void choose(problem<T> p, const array *x, const array *statistics, bool channels_last) {
  constexpr int WIDTH = vector_width<T>;
  p.x = (const T *)x->data;
  p.statistics = (compute_type<T> *)statistics->data;
  p.images = x->shape.dims[0];
  p.channels = x->shape.dims[1];
  p.length = x->shape.dims[2];
  p.group_channels = p.channels / statistics->shape.dims[1];
  const bool has_vectors = (channels_last ? p.channels : p.length) % WIDTH == 0 &&
                           is_aligned(p.x) && is_aligned(p.dy) && is_aligned(p.out);
  if (channels_last)
    (has_vectors ? run<T, WIDTH, true, Backward> : run<T, 1, true, Backward>)(p);
  else
    (has_vectors ? run<T, WIDTH, false, Backward> : run<T, 1, false, Backward>)(p);
}

template <typename T>
compute_type<T> *vector_of(const array *a) {
  return a ? (compute_type<T> *)a->data : nullptr;
}

} // namespace

void cuda_group_norm(const group_norm_args *args) {
  dispatch_float(args->x->dtype, [&](auto zero) {
    using T = decltype(zero);
    problem<T> p = {(T *)args->out->data};
    p.weight = vector_of<T>(args->weight);
    p.bias = vector_of<T>(args->bias);
    p.epsilon = args->epsilon;
    choose<false>(p, args->x, args->statistics, args->channels_last);
  });
}

void cuda_group_norm_backward(const group_norm_backward_args *args) {
  dispatch_float(args->x->dtype, [&](auto zero) {
    using T = decltype(zero);
    problem<T> p = {(T *)args->dx->data};
    p.dy = (const T *)args->dy->data;
    p.weight = vector_of<T>(args->weight);
    p.dweight = vector_of<T>(args->dweight);
    p.dbias = vector_of<T>(args->dbias);
    choose<true>(p, args->x, args->statistics, args->channels_last);
  });
}
