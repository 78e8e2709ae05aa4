/* One kernel reduces lines along a single dimension. If it cuts the lines into spans, or other
 * dimensions are reduced too, each output has several parts, which a second kernel merges. */
#include "kernels/cuda/elements.cuh"
#include "kernels/cuda/enqueue.cuh"
#include "kernels/cuda/layout.cuh"
#include "kernels/cuda/reducers.cuh"
#include "kernels/cuda/team.cuh"

namespace {

constexpr int BATCH = 8;
constexpr int MERGE_BATCH = 8;
/* A lane's share of a line: enough to pay for the team's merge, if there is that much work. */
constexpr int MOST_PER_LANE = 4 * BATCH;
constexpr int MOST_PARTS_PER_LANE = 32;
constexpr int RESIDENT_BLOCKS = 3;
constexpr int BUSY_THREADS_PER_MULTIPROCESSOR = RESIDENT_BLOCKS * TEAM_BLOCK_THREADS;
/* Shorter lines would leave too many parts. */
constexpr int SHORT_LINE = 32;

struct destination {
  elements out;
  int64_t outputs;
  int64_t *index;
  int64_t first_index;
  void *parts; /* [parts, outputs] states; NULL if there is one part, which is the result */
};

/* `starts` gives each line's first element, and its place among the parts of the first span. */
struct line_set {
  elements in;
  int64_t length, stride;
  wide_layout<2> starts;
};

template <typename Reducer>
DEVICE void deliver(const Reducer &reducer, const destination &to, int64_t place,
                    typename Reducer::state state) {
  if (to.parts) {
    ((typename Reducer::state *)to.parts)[place] = state;
    return;
  }
  store_element(to.out, place, reducer.result(state));
  if constexpr (std::is_same_v<Reducer, extreme_reducer<typename Reducer::value>>)
    if (to.index)
      to.index[place] = to.first_index + state.position;
}

/* The few elements before the first whole vector of a line and after its last. */
template <typename Reducer>
DEVICE typename Reducer::state reduce_ends(const Reducer &reducer, const line_set &lines,
                                           const char *start, team by, int head, int64_t body) {
  typename Reducer::state state = reducer.start();
  by.for_each_batch<1>(0, lines.length - body, [&](int64_t i, int) {
    const int64_t position = i < head ? i : i + body;
    typename Reducer::value value[1][1];
    load_batch(value, lines.in.dtype, 1, [&](int) { return start + position * lines.in.bytes; });
    reducer.add(state, value, 1, [&](int, int) { return position; });
  });
  return state;
}

/* A team for each span of a line. A thread loads BATCH vectors at a time, which hold either Along
 * elements of one line or one element each of Across lines. The bound is memory. */
template <typename Reducer, int Along, int Across>
__global__ void __launch_bounds__(TEAM_BLOCK_THREADS, RESIDENT_BLOCKS)
    reduce_kernel(Reducer reducer, const __grid_constant__ line_set lines, team by, int64_t span,
                  destination to) {
  using C = typename Reducer::value;
  struct states {
    typename Reducer::state of[Across];
  } held;
  for (int j = 0; j < Across; j++)
    held.of[j] = reducer.start();
  const int64_t line = by.line() * Across;
  const bool exists = line < lines.starts.count;
  int64_t offset[2];
  lines.starts.locate(line, offset);
  const char *start = lines.in.at(offset[0]);
  const int misplaced = (int)((uintptr_t)start >> (__ffs(lines.in.bytes) - 1)) & (Along - 1);
  const int head = (int)min((int64_t)(-misplaced & (Along - 1)), lines.length);
  const int64_t vectors = exists ? (uint64_t)(lines.length - head) / Along : 0;
  const int64_t step = lines.stride * Along * lines.in.bytes;
  const int64_t begin = blockIdx.y * span;

  await_earlier_kernels();
  by.for_each_batch<BATCH>(begin, min(begin + span, vectors), [&](int64_t first, int valid) {
    const char *address = start + head * lines.in.bytes + first * step;
    C values[BATCH][Along * Across];
    load_batch(values, lines.in.dtype, valid, spaced(address, step << by.lane_bits));
#pragma unroll
    for (int j = 0; j < Across; j++) {
      C of_line[BATCH][Along];
      for (int k = 0; k < BATCH; k++)
        for (int i = 0; i < Along; i++)
          of_line[k][i] = values[k][i + j];
      reducer.add(held.of[j], of_line, valid,
                  [&](int k, int i) { return head + (first + (k << by.lane_bits)) * Along + i; });
    }
  });
  if constexpr (Along > 1)
    if (exists && blockIdx.y == 0 && vectors * Along < lines.length)
      held.of[0] =
          reducer(held.of[0], reduce_ends(reducer, lines, start, by, head, vectors * Along));

  held = by.reduce(held, [&](states a, const states &b) {
    for (int j = 0; j < Across; j++)
      a.of[j] = reducer(a.of[j], b.of[j]);
    return a;
  });
  if (!exists || by.lane() != 0)
    return;
  const int64_t place = blockIdx.y * lines.starts.count + offset[1];
#pragma unroll
  for (int j = 0; j < Across; j++)
    deliver(reducer, to, place + j * lines.starts.stride[lines.starts.dims - 1][1], held.of[j]);
}

/* A team for each span of an output's parts. The bound is latency. */
template <typename Reducer>
__global__ void __launch_bounds__(TEAM_BLOCK_THREADS)
    merge_kernel(Reducer reducer, const typename Reducer::state *parts, int64_t count, team by,
                 int64_t span, destination to) {
  const int64_t output = by.line();
  const int64_t begin = blockIdx.y * span;
  const int64_t end = output < to.outputs ? min(begin + span, count) : 0;
  typename Reducer::state state = reducer.start();
  await_earlier_kernels();
  by.for_each_batch<MERGE_BATCH>(begin, end, [&](int64_t first, int valid) {
    typename Reducer::state batch[MERGE_BATCH];
#pragma unroll
    for (int k = 0; k < MERGE_BATCH; k++)
      batch[k] =
          k < valid ? parts[(first + k * by.lanes()) * to.outputs + output] : reducer.start();
#pragma unroll
    for (int k = 0; k < MERGE_BATCH; k++)
      state = reducer(state, batch[k]);
  });
  state = by.reduce(state, reducer);
  if (output < to.outputs && by.lane() == 0)
    deliver(reducer, to, blockIdx.y * to.outputs + output, state);
}

/* Calls `launch` to deliver `count` parts of each output, and merges them if there are several. */
template <typename Reducer, typename Launch>
void produce(const Reducer &reducer, destination to, int64_t count, Launch launch);

template <typename Reducer>
void merge(const Reducer &reducer, const void *parts, int64_t count, const destination &to) {
  const team by = team_for(to.outputs, count, MERGE_BATCH, true);
  const spans cut = spans_for(by, to.outputs, count, MOST_PARTS_PER_LANE, RESIDENT_BLOCKS);
  produce(reducer, to, cut.count, [&](const destination &next) {
    enqueue(merge_kernel<Reducer>, {{by.blocks(to.outputs), cut.count}, TEAM_BLOCK_THREADS},
            reducer, (const typename Reducer::state *)parts, count, by, cut.items, next);
  });
}

template <typename Reducer, typename Launch>
void produce(const Reducer &reducer, destination to, int64_t count, Launch launch) {
  if (count == 1)
    return launch(to);
  const workspace parts(count * to.outputs * sizeof(typename Reducer::state));
  if (!parts)
    return;
  destination staged = to;
  staged.parts = parts.data();
  launch(staged);
  merge(reducer, parts.data(), count, to);
}

struct reduce_plan {
  line_set lines;
  destination to;
  bool side_by_side, quads;
};

template <int Along, int Across, typename Reducer>
void launch(const Reducer &reducer, const reduce_plan &plan) {
  const int64_t lines = plan.lines.starts.count / Across;
  const int64_t items = plan.lines.length / Along;
  const int64_t share = lines * items / (gpu.multiprocessors * BUSY_THREADS_PER_MULTIPROCESSOR);
  const int per_lane = max(power_of_two_for(share, MOST_PER_LANE), BATCH);
  const team by = team_for(lines, items, per_lane, plan.side_by_side);
  const spans cut = spans_for(by, lines, items, per_lane, RESIDENT_BLOCKS);
  const int64_t parts = cut.count * (plan.lines.starts.count / plan.to.outputs);
  produce(reducer, plan.to, parts, [&](const destination &to) {
    enqueue(reduce_kernel<Reducer, Along, Across>,
            {{by.blocks(lines), cut.count}, TEAM_BLOCK_THREADS}, reducer, plan.lines, by, cut.items,
            to);
  });
}

template <typename Reducer>
void reduce(const Reducer &reducer, const reduce_plan &plan) {
  if constexpr (std::is_same_v<typename Reducer::value, float>) {
    if (plan.quads && plan.side_by_side)
      return launch<1, QUAD>(reducer, plan);
    if (plan.quads)
      return launch<QUAD, 1>(reducer, plan);
  }
  launch<1, 1>(reducer, plan);
}

/* The innermost reduced dimension, or the longest if that one is short. It is -1 if none is. */
int line_dimension(const array &spread_out) {
  const int64_t *sizes = spread_out.shape.dims;
  int chosen = -1;
  for (int d = (int)spread_out.shape.ndim - 1; d >= 0; d--)
    if (spread_out.stride[d] == 0 &&
        (chosen < 0 || (sizes[chosen] < SHORT_LINE && sizes[d] > sizes[chosen])))
      chosen = d;
  return chosen;
}

reduce_plan plan_for(const reduce_args *args) {
  const bool empty = array_count(args->in) == 0;
  const array *out = args->out;
  array views[2] = {empty ? *out : *args->in};
  array &in = views[0];
  array &places = views[1];
  places = array_dense(nullptr, out->dtype, GT_CUDA, &out->shape);
  places = array_expand(&places, &in.shape);
  sort_dimensions(views, 2);
  arrays_coalesce(views, 2);

  int64_t length = empty ? 0 : 1;
  int64_t stride = 0;
  if (const int along = line_dimension(places); along >= 0) {
    length = in.shape.dims[along];
    stride = in.stride[along];
    in.shape.dims[along] = places.shape.dims[along] = 1;
  }
  int64_t part_stride = array_count(out);
  for (int d = (int)in.shape.ndim - 1; d >= 0; d--)
    if (places.stride[d] == 0) {
      places.stride[d] = part_stride;
      part_stride *= in.shape.dims[d];
    }
  arrays_coalesce(views, 2);

  const bool side_by_side = array_count(&in) > 1 && (length <= 1 || last_stride(in) < stride);
  const bool in_vectors = side_by_side ? has_vectors(in, QUAD) && stride % QUAD == 0 : stride == 1;
  int64_t *index = args->index ? (int64_t *)args->index->data : nullptr;
  return {{elements_of(&in), length, stride, wide_layout<2>(views)},
          {elements_of(out), array_count(out), index, args->first_index, nullptr},
          side_by_side,
          in_vectors && has_quads(in.dtype)};
}

template <typename C>
extreme_reducer<C> extreme_reducer_for(const reduce_args *args) {
  const gt_dtype dtype = args->in->dtype;
  const bool minimum = args->function == REDUCE_MIN;
  const C sign = minimum ? -1 : 1;
  if constexpr (is_float<C>)
    if (dtype_is_float(dtype))
      return {sign, -sign * INFINITY, args->index != nullptr};
  const bool is_signed = dtype_is_index(dtype);
  const int bits = dtype == GT_BOOL ? 1 : 8 * (int)gt_dtype_size(dtype) - is_signed;
  const int64_t highest = (int64_t)((uint64_t{1} << bits) - 1);
  return {sign, (C)(minimum ? highest : is_signed ? ~highest : 0), args->index != nullptr};
}

} // namespace

void cuda_reduce(const reduce_args *args) {
  if (array_count(args->out) == 0)
    return;
  const reduce_plan plan = plan_for(args);
  const reduce_function function = args->function;
  const bool is_extreme = function == REDUCE_MAX || function == REDUCE_MIN;
  const gt_dtype wider = dtype_promote(args->in->dtype, args->out->dtype);
  /* f32 holds a byte exactly, and has the faster kernels. */
  dispatch_compute(is_extreme && wider <= GT_U8 ? GT_F32 : dtype_compute(wider), [&](auto zero) {
    using C = decltype(zero);
    const C divisor = args->divisor == 0 ? 1 : (C)args->divisor;
    if (is_extreme)
      return reduce(extreme_reducer_for<C>(args), plan);
    if constexpr (is_float<C>) {
      if (function == REDUCE_DEVIATION)
        return reduce(deviation_reducer<C>{divisor}, plan);
      if (function == REDUCE_LOGSUMEXP)
        return reduce(logsumexp_reducer<C>{}, plan);
    }
    reduce(sum_reducer<C>{{}, function, divisor}, plan);
  });
}
