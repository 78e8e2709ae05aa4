#include "kernels/cuda/common/elements.cuh"
#include "kernels/cuda/common/enqueue.cuh"
#include "kernels/cuda/reduce/reducers.cuh"

#include <cuda_pipeline_primitives.h>

namespace {

constexpr int BATCH = 4;
constexpr int VECTORS_PER_THREAD = 16;
/* The most for a block that keeps its row in shared memory, and for one that does not. */
constexpr int KEEPING_THREADS = 512;
constexpr int STREAMING_THREADS = 256;
constexpr int MERGE_THREADS = 128;
/* What a block needs besides its row: block_reduce's memory and the system's own. */
constexpr int RESERVED_SHARED_BYTES = 2048;

/* class_shard, for the device. */
template <typename T>
struct class_rows {
  using C = compute_type<T>;
  const T *logits;
  T *gradient;
  elements labels;
  const C *weights;
  int64_t rows, columns, row_stride, first_class, classes, ignored_label;
  C on_label, on_each; /* 1 - e, and e / C */
  bool in_vectors;     /* the gradient's vectors begin where the logits' do */
  fault *faults;

  DEVICE C weight(int64_t column) const {
    return weights ? weights[column] : 1;
  }
};

/* One row, as a block sees it. Its aligned vectors are dealt to the threads in turn, and so are the
 * elements outside them. A thread keeps its own vectors, so they need no barrier. */
template <typename T>
struct logit_row {
  using C = compute_type<T>;
  static constexpr int WIDTH = vector_width<T>;
  const class_rows<T> &shard;
  const T *logits;
  T *gradient;
  int64_t label; /* a column here, or else outside [0, columns) */
  T label_logit = {};
  C label_weight = 0;
  bool ignored;
  int head;
  int64_t vectors;
  packed<T> *kept = nullptr;
  int kept_count = 0;

  DEVICE logit_row(const class_rows<T> &shard, int64_t row)
      : shard(shard), logits(shard.logits + row * shard.row_stride),
        gradient(shard.gradient + row * shard.row_stride) {
    const int64_t given = load_index(shard.labels.at(row), shard.labels.dtype);
    const bool is_class = (uint64_t)given < (uint64_t)shard.classes;
    if (!is_class && given != shard.ignored_label && threadIdx.x == 0)
      fault_report(shard.faults, FAULT_LABEL, given, shard.classes);
    ignored = !is_class || given == shard.ignored_label;
    label = ignored ? -1 : given - shard.first_class;
    if (has_label()) {
      label_logit = logits[label];
      label_weight = shard.weight(label);
    }
    head = (int)(-(uintptr_t)logits % VECTOR_BYTES / sizeof(T));
    vectors = shard.in_vectors ? max(shard.columns - head, int64_t{0}) / WIDTH : 0;
  }

  DEVICE bool has_label() const {
    return (uint64_t)label < (uint64_t)shard.columns;
  }

  /* Copies as many vectors as there is room for to shared memory, all in flight at once. */
  DEVICE void keep(packed<T> *shared, int room) {
    kept = shared;
    kept_count = (int)min(vectors, (int64_t)room);
    for (int v = threadIdx.x; v < kept_count; v += blockDim.x)
      __pipeline_memcpy_async(&kept[v], logits + head + v * WIDTH, VECTOR_BYTES);
    __pipeline_commit();
    __pipeline_wait_prior(0);
  }

  /* Calls `body(column, values)` for this thread's vectors and single elements. */
  template <typename Body>
  DEVICE void for_each_part(Body body) const {
    const auto visit = [&](int64_t v, const packed<T> &raw) {
      C values[1][WIDTH];
      unpack(raw, values[0]);
      body(head + v * WIDTH, values);
    };
    int next = threadIdx.x;
#pragma unroll 2
    for (; next < kept_count; next += blockDim.x)
      visit(next, load_packed<WIDTH>(kept[next].element));
#pragma unroll 1
    for (int64_t first = next; first < vectors; first += BATCH * blockDim.x) {
      packed<T> raw[BATCH] = {};
#pragma unroll
      for (int k = 0; k < BATCH; k++)
        if (const int64_t v = first + k * blockDim.x; v < vectors)
          raw[k] = load_packed<WIDTH>(logits + head + v * WIDTH);
#pragma unroll
      for (int k = 0; k < BATCH; k++)
        if (const int64_t v = first + k * blockDim.x; v < vectors)
          visit(v, raw[k]);
    }
#pragma unroll 1
    for (int64_t i = threadIdx.x; i < shard.columns - vectors * WIDTH; i += blockDim.x) {
      const int64_t column = i < head ? i : i + vectors * WIDTH;
      C value[1][1] = {{convert<C>(logits[column])}};
      body(column, value);
    }
  }

  DEVICE void write_zeros() const {
    for (int64_t column = threadIdx.x; column < shard.columns; column += blockDim.x)
      gradient[column] = convert<T>(C{0});
  }

  /* The label's element is written again afterwards, which keeps its test out of the loop. */
  DEVICE void write_gradient(C lse, C mass, C scale) const {
    const auto predicted = [&](C x) { return scale * mass * fast_exp(x - lse); };
    const auto smoothed = [&](int64_t column) {
      return scale * shard.on_each * shard.weight(column);
    };
    for_each_part([&](int64_t column, auto &values) {
      constexpr int count = sizeof values / sizeof(C);
      C(&dx)[count] = values[0];
      for (int j = 0; j < count; j++)
        dx[j] = predicted(dx[j]);
      if (shard.on_each != 0)
        for (int j = 0; j < count; j++)
          dx[j] -= smoothed(column + j);
      store_vector(gradient + column, dx);
    });
    __syncthreads();
    if (threadIdx.x == 0 && has_label())
      gradient[label] = convert<T>(predicted(convert<C>(label_logit)) - smoothed(label) -
                                   scale * shard.on_label * label_weight);
  }
};

template <typename C>
struct row_totals {
  typename logsumexp_reducer<C>::state exponentials;
  C weighted_logits, weights; /* only with smoothing */
};

template <typename T, typename C = compute_type<T>>
DEVICE row_totals<C> total(const logit_row<T> &row) {
  const logsumexp_reducer<C> reducer;
  const row_totals<C> none = {reducer.start(), 0, 0};
  row_totals<C> own = none;
  row.for_each_part([&](int64_t column, const auto &values) {
    reducer.add(own.exponentials, values, 1);
    if (row.shard.on_each != 0)
      for_each_value(values, 1, [&](C x, int j) {
        own.weighted_logits += row.shard.weight(column + j) * x;
        own.weights += row.shard.weight(column + j);
      });
  });
  const auto merge = [&](row_totals<C> a, row_totals<C> b) {
    return row_totals<C>{reducer(a.exponentials, b.exponentials),
                         a.weighted_logits + b.weighted_logits, a.weights + b.weights};
  };
  return block_reduce(own, merge, none);
}

/* A block for each row. If a gradient is wanted, the first `room` vectors wait in shared memory
 * between the two passes, and any more are read again. Blocks that share a multiprocessor overlap
 * their loads, arithmetic and stores. The bound is memory. */
template <typename T, typename C = compute_type<T>>
__global__ void __launch_bounds__(MOST_BLOCK_THREADS)
    cross_entropy_kernel(const __grid_constant__ class_rows<T> shard, C *summaries, int room) {
  extern __shared__ uint4 shared[];
  await_earlier_kernels();
  for (int64_t index = blockIdx.x; index < shard.rows; index += gridDim.x) {
    logit_row<T> row(shard, index);
    C *summary = summaries + index * SUMMARY_FIELDS;
    if (row.ignored) {
      if (threadIdx.x < SUMMARY_FIELDS)
        summary[threadIdx.x] = 0;
      if (shard.gradient)
        row.write_zeros();
      continue;
    }
    row.keep((packed<T> *)shared, room);
    const row_totals<C> totals = total(row);
    const C lse = logsumexp_reducer<C>{}.result(totals.exponentials);
    const C mass = shard.on_label * row.label_weight + shard.on_each * totals.weights;
    if (threadIdx.x == 0) {
      summary[SUMMARY_LSE] = lse;
      summary[SUMMARY_PICKED] = shard.on_label * row.label_weight * convert<C>(row.label_logit) +
                                shard.on_each * totals.weighted_logits;
      summary[SUMMARY_MASS] = mass;
      summary[SUMMARY_WEIGHT] = row.label_weight;
    }
    if (shard.gradient)
      row.write_gradient(lse, mass, 1);
  }
}

/* A block for each row. The bound is memory. */
template <typename T, typename C = compute_type<T>>
__global__ void __launch_bounds__(MOST_BLOCK_THREADS)
    backward_kernel(const __grid_constant__ class_rows<T> shard, const C *merged,
                    const C *loss_gradient, int64_t loss_stride) {
  await_earlier_kernels();
  for (int64_t index = blockIdx.x; index < shard.rows; index += gridDim.x) {
    const logit_row<T> row(shard, index);
    if (row.ignored)
      row.write_zeros();
    else
      row.write_gradient(merged[2 * index], merged[2 * index + 1],
                         loss_gradient[index * loss_stride]);
  }
}

/* A thread for each row. The bound is latency. */
template <typename C>
__global__ void merge_kernel(const C *summaries, int64_t rows, int64_t shards, C *loss, C *weight,
                             C *merged) {
  await_earlier_kernels();
  const int64_t row = grid_thread();
  if (row >= rows)
    return;
  const logsumexp_reducer<C> reducer;
  auto exponentials = reducer.start();
  C sums[SUMMARY_FIELDS] = {};
  for (int64_t shard = 0; shard < shards; shard++) {
    const C *summary = summaries + (row * shards + shard) * SUMMARY_FIELDS;
    const C shard_lse[1][1] = {{summary[SUMMARY_LSE]}};
    reducer.add(exponentials, shard_lse, 1);
    for (int field = SUMMARY_PICKED; field < SUMMARY_FIELDS; field++)
      sums[field] += summary[field];
  }
  const C lse = reducer.result(exponentials);
  const C mass = sums[SUMMARY_MASS];
  loss[row] = mass == 0 ? 0 : mass * lse - sums[SUMMARY_PICKED];
  weight[row] = sums[SUMMARY_WEIGHT];
  merged[2 * row] = lse;
  merged[2 * row + 1] = mass;
}

template <typename T, typename C = compute_type<T>>
class_rows<T> rows_of(const class_shard &shard, const array *gradient) {
  const T *logits = (const T *)shard.logits->data;
  T *out = gradient ? (T *)gradient->data : nullptr;
  return {logits,
          out,
          elements_of(shard.labels),
          shard.weights ? (const C *)shard.weights->data : nullptr,
          shard.logits->shape.dims[0],
          shard.logits->shape.dims[1],
          shard.logits->stride[0],
          shard.first_class,
          shard.classes,
          shard.ignored_label,
          (C)(1 - shard.smoothing),
          (C)(shard.smoothing / (double)max64(shard.classes, 1)),
          !out || ((uintptr_t)out - (uintptr_t)logits) % VECTOR_BYTES == 0,
          fault_record(GT_CUDA)};
}

int threads_for(int64_t vectors, int most) {
  return max(power_of_two_for(vectors / VECTORS_PER_THREAD, most), WARP_THREADS);
}

} // namespace

void cuda_cross_entropy(const cross_entropy_args *args) {
  if (args->shard.logits->shape.dims[0] == 0)
    return;
  dispatch_float(args->shard.logits->dtype, [&](auto zero) {
    using T = decltype(zero);
    const class_rows<T> shard = rows_of<T>(args->shard, args->gradient);
    const int64_t vectors = shard.columns / vector_width<T>;
    const int most_bytes = gpu.shared_bytes_per_block - RESERVED_SHARED_BYTES;
    const int room = shard.gradient ? (int)min64(vectors, most_bytes / VECTOR_BYTES) : 0;
    const int threads = threads_for(vectors, room ? KEEPING_THREADS : STREAMING_THREADS);
    cudaFuncSetAttribute(cross_entropy_kernel<T>, cudaFuncAttributeMaxDynamicSharedMemorySize,
                         most_bytes);
    enqueue(cross_entropy_kernel<T>, {blocks_for(shard.rows), threads, room * sizeof(packed<T>)},
            shard, (compute_type<T> *)args->summary->data, room);
  });
}

void cuda_cross_entropy_merge(const cross_entropy_merge_args *args) {
  const int64_t rows = args->summaries->shape.dims[0];
  const auto launch = [&](auto zero) {
    using C = decltype(zero);
    enqueue(merge_kernel<C>, {blocks_for(rows, MERGE_THREADS), MERGE_THREADS},
            (const C *)args->summaries->data, rows, args->summaries->shape.dims[1],
            (C *)args->loss->data, (C *)args->weight->data, (C *)args->merged->data);
  };
  if (rows == 0)
    return;
  if (args->summaries->dtype == GT_F64)
    launch(double{});
  else
    launch(float{});
}

void cuda_cross_entropy_backward(const cross_entropy_backward_args *args) {
  if (args->shard.logits->shape.dims[0] == 0)
    return;
  dispatch_float(args->shard.logits->dtype, [&](auto zero) {
    using T = decltype(zero);
    using C = compute_type<T>;
    const class_rows<T> shard = rows_of<T>(args->shard, args->gradient);
    const int threads = threads_for(shard.columns / vector_width<T>, STREAMING_THREADS);
    enqueue(backward_kernel<T>, {blocks_for(shard.rows), threads}, shard,
            (const C *)args->merged->data, (const C *)args->loss_gradient->data,
            args->loss_gradient->stride[0]);
  });
}
