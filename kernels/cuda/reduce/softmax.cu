#include "kernels/cuda/common/enqueue.cuh"
#include "kernels/cuda/reduce/cluster_mailbox.cuh"
#include "kernels/cuda/reduce/reducers.cuh"

namespace {

/* Of lines that lie side by side, a block takes enough to fill a line of the cache. */
constexpr int VECTORS_ABREAST = 8;

struct softmax_problem {
  elements out, in;
  dense_lines lines;
  team by;
  int64_t span; /* the vectors of a line that each block of a cluster takes */
  bool logarithm;
};

/* Where this lane's part of a line lies. */
template <typename Form>
struct line_share {
  int64_t start; /* of the line */
  line_parts<Form::ALONG> parts = {0, 0};
  int vectors;

  /* The empty statement has it worked out afresh each time, which spares the loops registers. */
  DEVICE explicit line_share(const softmax_problem &p) {
    unsigned block = blockIdx.x;
    asm volatile("" : "+r"(block));
    const int64_t line = p.by.line(block) * Form::ACROSS;
    start = Form::ALONG > 1 ? line * p.lines.length : p.lines.start(line);
    parts = {start, line < p.lines.count ? p.lines.length : 0};
    vectors = p.by.share(blockIdx.y * p.span, min((blockIdx.y + 1) * p.span, parts.vectors));
  }

  /* From this lane's vector `first` on. */
  template <typename T>
  DEVICE cursor in(const softmax_problem &p, const elements &of, int first) const {
    const int bytes = Form::template element_bytes<T>(of);
    const int64_t step = Form::ALONG > 1 ? Form::ALONG : p.lines.inner;
    const int64_t vector = blockIdx.y * p.span + p.by.lane() + (int64_t)first * p.by.lanes();
    return {of.data + (start + parts.head + vector * step) * bytes, step * bytes << p.by.lane_bits};
  }
};

/* From a value less its line's largest to its probability. The error of the fast way is far below
 * the rounding to f16 or bf16. */
template <typename Out, typename C>
DEVICE C normaliser_for(C sum) {
  return is_half<Out> ? -log2(sum) : 1 / sum;
}

template <typename Out, typename C>
DEVICE C probability(C shifted, C normaliser) {
  if constexpr (is_half<Out>)
    return power_of_two(shifted * (float)LOG2_E + normaliser);
  else
    return exp(shifted) * normaliser;
}

/* A team for each line, or for the lines that share a vector, or a team in each block of a cluster
 * if they are long. What does not fit in their registers is read twice, the second time backwards
 * and so mostly from the caches. The bound is memory. */
template <typename Form>
__global__ void __launch_bounds__(TEAM_BLOCK_THREADS, Form::ALONG > 1 ? 4 : 3)
    softmax_kernel(const __grid_constant__ softmax_problem p) {
  using C = typename Form::value;
  using In = typename Form::in;
  using Out = typename Form::out;
  using Reducer = logsumexp_reducer<C>;
  const Reducer reducer;
  const team by = p.by;
  __shared__ cluster_mailbox<line_states<Form, Reducer>> mailbox;
  if (gridDim.y > 1)
    mailbox.open(by);
  line_share<Form> own(p);
  cursor from = own.template in<In>(p, p.in, 0);

  await_earlier_kernels();
  auto states = start_states<Form>(reducer);
  typename Form::held held;
#pragma unroll 1
  for (int left = own.vectors; left > 0; left -= HELD_VECTORS, from.move_by_batches(1)) {
    held.load(p.in, from, left, reducer.padding());
    add_held<Form>(reducer, states, held, left, [](int, int) { return 0; });
  }
  own = line_share<Form>(p);
  const bool has_ends = blockIdx.y == 0 && own.parts.ends > 0;
  if constexpr (Form::ALONG > 1)
    if (has_ends)
      states.of[0] =
          reducer(states.of[0], reduce_ends<Form>(reducer, p.in.at(own.start), own.parts, by));
  const line_by_line<Reducer> merge{reducer};
  states = by.reduce(states, merge);
  if (gridDim.y > 1)
    states = mailbox.reduce(by, states, merge);

  C normaliser[Form::ACROSS];
#pragma unroll
  for (int j = 0; j < Form::ACROSS; j++) {
    const C sum = isinf(states.of[j].largest) ? NAN : states.of[j].sum;
    normaliser[j] = p.logarithm ? log(sum) : normaliser_for<Out>(sum);
  }
  const auto normalise = [&](int, auto &values) {
    constexpr int count = sizeof values / sizeof(C);
    const auto replace = [&](auto function) {
#pragma unroll
      for (int i = 0; i < count; i++)
        values[i] =
            function(values[i] - states.of[i % Form::ACROSS].largest, normaliser[i % Form::ACROSS]);
    };
    if (p.logarithm)
      replace([](C shifted, C log_sum) { return shifted - log_sum; });
    else
      replace([](C shifted, C scale) { return probability<Out>(shifted, scale); });
  };
  if (own.vectors > 0) {
    int first = (own.vectors - 1) & -HELD_VECTORS;
    int valid = own.vectors - first;
    cursor to = own.template in<Out>(p, p.out, first);
    from = own.template in<In>(p, p.in, first);
#pragma unroll 1
    for (;; first -= HELD_VECTORS, valid = HELD_VECTORS) {
      held.template store<Out>(p.out, to, valid, normalise);
      if (first == 0)
        break;
      to.move_by_batches(-1);
      from.move_by_batches(-1);
      held.load(p.in, from, HELD_VECTORS);
    }
  }
  if constexpr (Form::ALONG > 1) {
    if (!has_ends)
      return;
    own = line_share<Form>(p);
    by.for_each_batch<1>(0, own.parts.ends, [&](int64_t i, int) {
      const int64_t place = own.start + own.parts.position_of_end(i);
      C value[1] = {convert<C>(((const In *)p.in.data)[place])};
      normalise(0, value);
      ((Out *)p.out.data)[place] = convert<Out>(value[0]);
    });
  }
}

template <typename Form>
void launch(const softmax_args *args) {
  static const bool has_clusters = kernels_await((const void *)softmax_kernel<Form>);
  const dense_lines lines(args->in);
  const int64_t teams = lines.count / Form::ACROSS;
  const int64_t vectors = lines.length / Form::ALONG;
  const team by = team_for(teams, vectors, HELD_VECTORS, lines.inner > 1, VECTORS_ABREAST);
  const int64_t batches = ceil_div(vectors, HELD_VECTORS * by.lanes());
  const unsigned cluster =
      has_clusters ? (unsigned)min64(max64(batches, 1), MOST_CLUSTER_BLOCKS) : 1;
  const int64_t span = ceil_div(vectors, cluster * WARP_THREADS) * WARP_THREADS;
  const softmax_problem problem = {elements_of(args->out), elements_of(args->in), lines, by, span,
                                   args->logarithm};
  if (cluster == 1)
    return enqueue(softmax_kernel<Form>, {by.blocks(teams), TEAM_BLOCK_THREADS}, problem);
  cudaLaunchAttribute attributes[] = {{cudaLaunchAttributeProgrammaticStreamSerialization},
                                      {cudaLaunchAttributeClusterDimension}};
  attributes[0].val.programmaticStreamSerializationAllowed = 1;
  attributes[1].val.clusterDim = {1, cluster, 1};
  const cudaLaunchConfig_t config = {
      {by.blocks(teams), cluster}, TEAM_BLOCK_THREADS, 0, gpu.stream, attributes, 2};
  cudaLaunchKernelEx(&config, softmax_kernel<Form>, problem);
}

} // namespace

void cuda_softmax(const softmax_args *args) {
  if (array_count(args->in) == 0)
    return;
  if (has_vector_lines(args->in, args->out) && is_aligned(args->in->data) &&
      is_aligned(args->out->data))
    dispatch_form(args->in->dtype, args->out->dtype, args->in->shape.dims[2] > 1,
                  [&](auto form) { launch<decltype(form)>(args); });
  else if (args->in->dtype == GT_F64)
    launch<scalar_form<double>>(args);
  else
    launch<scalar_form<float>>(args);
}
