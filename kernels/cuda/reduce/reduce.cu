/* One kernel reduces lines along a single dimension. If it cuts the lines into spans, or other
 * dimensions are reduced too, each output has several parts, which a second kernel merges. */
#include "kernels/cuda/common/elements.cuh"
#include "kernels/cuda/common/enqueue.cuh"
#include "kernels/cuda/common/layout.cuh"
#include "kernels/cuda/reduce/reducers.cuh"
#include "kernels/cuda/reduce/short_lines.cuh"

namespace {

constexpr int MERGE_BATCH = 8;
/* A lane's share of a line: enough to pay for the team's merge, if there is that much work. */
constexpr int MOST_PER_LANE = 4 * HELD_VECTORS;
constexpr int MOST_PARTS_PER_LANE = 32;
constexpr int MERGE_RESIDENT_BLOCKS = 3;
/* Shorter lines would leave too many parts. */
constexpr int SHORT_LINE = 32;

/* As many as leave registers for a batch and the states: even a few spills cost a tenth. */
constexpr size_t MOST_STATE_BYTES_FOR_THREE = 64;
template <typename Reducer, typename Form>
constexpr int resident_blocks = sizeof(line_states<Form, Reducer>) > MOST_STATE_BYTES_FOR_THREE ? 2
                                : Form::ALONG > 1                                               ? 4
                                                                                                : 3;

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
  bool staged; /* they go by way of shared memory */
};

template <typename Reducer>
DEVICE void deliver(const Reducer &reducer, const destination &to, int64_t place,
                    typename Reducer::state state) {
  if (to.parts) {
    ((typename Reducer::state *)to.parts)[place] = state;
    return;
  }
  store_element(to.out, place, reducer.result(state));
  if constexpr (std::is_same_v<Reducer, position_reducer<typename Reducer::value>>)
    to.index[place] = to.first_index + state.position;
}

/* Where a team's line lies. */
template <typename Form>
struct line_place {
  int64_t line, offset[2];
  const char *start;
  line_parts<Form::ALONG> parts = {0, 0};

  /* The empty statement has it worked out afresh each time, which spares the main loop registers.
   */
  DEVICE line_place(const line_set &lines, team by) {
    unsigned block = blockIdx.x;
    asm volatile("" : "+r"(block));
    line = by.line(block) * Form::ACROSS;
    lines.starts.locate(line, offset);
    start = lines.in.data + offset[0] * Form::element_bytes(lines.in);
    parts = {(int64_t)((uintptr_t)start / sizeof(typename Form::in)),
             line < lines.starts.count ? lines.length : 0};
  }
};

template <typename Form, typename Reducer>
DEVICE auto reduce_vectors(const Reducer &reducer, const line_set &lines, team by, int64_t span) {
  constexpr int along = Form::ALONG;
  const line_place<Form> at(lines, by);
  const int bytes = Form::element_bytes(lines.in);
  const int64_t step = along > 1 ? along * bytes : lines.stride * bytes;
  const int64_t begin = blockIdx.y * span;
  const int share = by.share(begin, min(begin + span, at.parts.vectors));
  const int64_t first = at.parts.head + (begin + by.lane()) * along;
  cursor address = {(char *)at.start + first * (step / along), step << by.lane_bits};
  constexpr bool can_stage = along * sizeof(typename Form::in) == VECTOR_BYTES;

  await_earlier_kernels();
  if (can_stage && lines.staged)
    stage_lines(by, lines.in.data, lines.starts.count, lines.starts.stride[0][0] * bytes,
                (int)lines.length / along);
  auto states = start_states<Form>(reducer);
#pragma unroll 1
  for (int left = share; left > 0; left -= HELD_VECTORS, address.move_by_batches(1)) {
    typename Form::held held;
    if constexpr (can_stage)
      if (lines.staged)
        held.load(lines.in, staged_cursor(by), left, reducer.padding());
    if (!can_stage || !lines.staged)
      held.load(lines.in, address, left, reducer.padding());
    if constexpr (sizeof(typename Form::in) == 1 && std::is_same_v<Reducer, extreme_reducer<float>>)
      add_held_bytes<Form>(reducer, states, held);
    else
      add_held<Form>(reducer, states, held, left, [&](int k, int i) {
        return first + (int64_t)(share - left + k) * (along << by.lane_bits) + i;
      });
  }
  return states;
}

/* A team for each span of a line, or of the lines that share a vector. The bound is memory. */
template <typename Reducer, typename Form>
__global__ void __launch_bounds__(TEAM_BLOCK_THREADS, resident_blocks<Reducer, Form>)
    reduce_kernel(Reducer reducer, const __grid_constant__ line_set lines, team by, int64_t span,
                  destination to) {
  auto states = reduce_vectors<Form>(reducer, lines, by, span);
  const line_place<Form> at(lines, by);
  if constexpr (Form::ALONG > 1)
    if (blockIdx.y == 0 && at.parts.ends > 0)
      states.of[0] = reducer(states.of[0], reduce_ends<Form>(reducer, at.start, at.parts, by));

  states = by.reduce(states, line_by_line<Reducer>{reducer});
  if (at.line >= lines.starts.count || by.lane() != 0)
    return;
  const int64_t place = blockIdx.y * lines.starts.count + at.offset[1];
  const int64_t spacing = lines.starts.stride[lines.starts.dims - 1][1];
  /* Shifting the states along keeps them in registers with one copy of `deliver`. */
#pragma unroll 1
  for (int j = 0; j < Form::ACROSS; j++) {
    deliver(reducer, to, place + j * spacing, states.of[0]);
#pragma unroll
    for (int i = 1; i < Form::ACROSS; i++)
      states.of[i - 1] = states.of[i];
  }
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
  const spans cut = spans_for(by, to.outputs, count, MOST_PARTS_PER_LANE, MERGE_RESIDENT_BLOCKS);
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
  bool side_by_side;
  int widest_vector; /* in bytes, or 0 */
};

bool gains_from_staging(const line_set &lines, int width) {
  const int64_t vectors = lines.length / width;
  return width * lines.in.bytes == VECTOR_BYTES && is_aligned(lines.in.data) &&
         lines.starts.dims == 1 && (lines.length | lines.starts.stride[0][0]) % width == 0 &&
         vectors >= FEWEST_STAGED_VECTORS && vectors <= MOST_STAGED_VECTORS;
}

template <typename Form, typename Reducer>
void launch(const Reducer &reducer, const reduce_plan &plan) {
  constexpr int resident = resident_blocks<Reducer, Form>;
  const int64_t lines = plan.lines.starts.count / Form::ACROSS;
  const int64_t items = plan.lines.length / Form::ALONG;
  const int64_t share = lines * items / (gpu.multiprocessors * resident * TEAM_BLOCK_THREADS);
  const int per_lane = max(power_of_two_for(share, MOST_PER_LANE), HELD_VECTORS);
  line_set set = plan.lines;
  set.staged = gains_from_staging(set, Form::ALONG);
  const team by =
      set.staged
          ? team{__builtin_ctz(power_of_two_for(ceil_div(items, HELD_VECTORS), WARP_THREADS))}
          : team_for(lines, items, per_lane, plan.side_by_side);
  const spans cut = spans_for(by, lines, items, HELD_VECTORS, resident);
  const int64_t parts = cut.count * (plan.lines.starts.count / plan.to.outputs);
  produce(reducer, plan.to, parts, [&](const destination &to) {
    enqueue(reduce_kernel<Reducer, Form>,
            {{by.blocks(lines), cut.count}, TEAM_BLOCK_THREADS, set.staged ? STAGING_BYTES : 0U},
            reducer, set, by, cut.items, to);
  });
}

/* The bytes that a reducer takes as one vector. Lines side by side each need a state. */
template <typename Reducer>
constexpr int byte_vector = std::is_same_v<Reducer, extreme_reducer<float>>    ? VECTOR_BYTES
                            : std::is_same_v<Reducer, position_reducer<float>> ? QUAD
                                                                               : 0;

template <typename Reducer>
void reduce(const Reducer &reducer, const reduce_plan &plan) {
  using C = typename Reducer::value;
  const gt_dtype dtype = plan.lines.in.dtype;
  const auto run = [&](auto form) { launch<decltype(form)>(reducer, plan); };
  if constexpr (std::is_same_v<C, float>) {
    if (plan.widest_vector == VECTOR_BYTES && dtype == GT_F32)
      return dispatch_direction<float>(plan.side_by_side, run);
    if (plan.widest_vector == VECTOR_BYTES && dtype_is_half(dtype))
      return dispatch_half(
          dtype, [&](auto zero) { dispatch_direction<decltype(zero)>(plan.side_by_side, run); });
  }
  if constexpr (constexpr int width = byte_vector<Reducer>; width > 0)
    if (plan.widest_vector >= width && dtype_is_unsigned_byte(dtype))
      return dispatch_direction<uint8_t, uint8_t, width>(plan.side_by_side, run);
  run(scalar_form<C>{});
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

/* Of lines that start at the elements of `starts`, and go in steps of `stride`. */
int widest_vector(const array &starts, int64_t stride, bool side_by_side) {
  if (!side_by_side)
    return stride == 1 ? VECTOR_BYTES : 0;
  const int size = (int)gt_dtype_size(starts.dtype);
  for (int width = VECTOR_BYTES / size; width > 1; width /= 2)
    if (has_vectors(starts, width) && stride % width == 0)
      return width * size;
  return 0;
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
  int64_t *index = args->index ? (int64_t *)args->index->data : nullptr;
  return {{elements_of(&in), length, stride, wide_layout<2>(views)},
          {elements_of(out), array_count(out), index, args->first_index, nullptr},
          side_by_side,
          widest_vector(in, stride, side_by_side)};
}

template <typename C>
extreme_order<C> order_for(gt_dtype dtype, bool minimum, reduce_term term) {
  const C sign = minimum ? -1 : 1;
  if (term != TERM_VALUE && !minimum)
    return {sign, 0};
  if constexpr (is_float<C>)
    if (dtype_is_float(dtype))
      return {sign, -sign * INFINITY};
  return {sign, (C)(minimum ? dtype_highest(dtype) : dtype_lowest(dtype))};
}

} // namespace

void cuda_reduce(const reduce_args *args) {
  if (array_count(args->out) == 0)
    return;
  const reduce_plan plan = plan_for(args);
  const reduce_function function = args->function;
  const bool is_extreme = reduce_is_extreme(function);
  const gt_dtype wider = dtype_promote(args->in->dtype, args->out->dtype);
  /* f32 holds a byte exactly, and has the faster kernels. */
  dispatch_compute(
      is_extreme && dtype_is_unsigned_byte(wider) ? GT_F32 : dtype_compute(wider), [&](auto zero) {
        using C = decltype(zero);
        const C divisor = args->divisor == 0 ? 1 : (C)args->divisor;
        if (is_extreme) {
          const reduce_term term = reduce_term_of(function);
          const auto order = order_for<C>(args->in->dtype, reduce_is_minimum(function), term);
          return args->index ? reduce(position_reducer<C>{order}, plan)
                             : reduce(extreme_reducer<C>{order, term}, plan);
        }
        if (function == REDUCE_PRODUCT) /* too rare to be worth compiling the vector forms for */
          return launch<scalar_form<C>>(product_reducer<C>{}, plan);
        if constexpr (is_float<C>) {
          if (function == REDUCE_DEVIATION)
            return reduce(deviation_reducer<C>{divisor}, plan);
          if (function == REDUCE_LOGSUMEXP)
            return reduce(logsumexp_reducer<C>{}, plan);
        }
        reduce(sum_reducer<C>{{}, function, divisor}, plan);
      });
}
