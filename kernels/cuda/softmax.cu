#include "kernels/cuda/elements.cuh"
#include "kernels/cuda/reducers.cuh"
#include "kernels/cuda/team.cuh"

namespace {

constexpr int BATCH = 4;
constexpr int PER_LANE = 2 * BATCH;

/* One team's line, in vectors of Width elements. It is at the same place in every array. */
template <typename C, int Width>
struct line_view {
  using batch = C[BATCH][Width];
  team by;
  int64_t start, step, vectors;

  DEVICE line_view(const dense_lines &lines, team by)
      : by(by), start(lines.start(by.line())), step(lines.inner * Width),
        vectors(by.line() < lines.count ? lines.length / Width : 0) {
  }

  template <typename Body>
  DEVICE void for_each_batch(Body body) const {
    by.for_each_batch<BATCH>(0, vectors, body);
  }

  DEVICE spaced addresses(const elements &of, int64_t first) const {
    return {of.at(start + first * step), step * of.bytes << by.lane_bits};
  }

  DEVICE void load(batch &to, const elements &from, int64_t first, int valid) const {
    load_batch(to, from.dtype, valid, addresses(from, first));
  }

  DEVICE void store(const elements &to, const batch &from, int64_t first, int valid) const {
    store_batch(from, to.dtype, valid, addresses(to, first));
  }
};

/* A team for each line, which it reads twice. The second reading comes from the caches unless the
 * line is very long, so the bound is memory. */
template <typename C, int Width>
__global__ void __launch_bounds__(TEAM_BLOCK_THREADS)
    softmax_kernel(elements out, elements in, dense_lines lines, team by, bool logarithm) {
  const line_view<C, Width> line(lines, by);
  const logsumexp_reducer<C> reducer;
  auto state = reducer.start();
  C x[BATCH][Width];
  line.for_each_batch([&](int64_t first, int valid) {
    line.load(x, in, first, valid);
    reducer.add(state, x, valid);
  });
  state = by.reduce(state, reducer);
  const C sum = isinf(state.largest) ? NAN : state.sum;
  const C normaliser = logarithm ? log(sum) : 1 / sum;
  line.for_each_batch([&](int64_t first, int valid) {
    line.load(x, in, first, valid);
    for (auto &vector : x)
      for (C &value : vector)
        value = logarithm ? value - state.largest - normaliser
                          : exp(value - state.largest) * normaliser;
    line.store(out, x, first, valid);
  });
}

/* Tiled as softmax_kernel is, with the same bound. */
template <typename C, int Width>
__global__ void __launch_bounds__(TEAM_BLOCK_THREADS)
    softmax_backward_kernel(elements in_gradient, elements out, elements out_gradient,
                            dense_lines lines, team by, bool logarithm) {
  const line_view<C, Width> line(lines, by);
  C y[BATCH][Width];
  C dy[BATCH][Width];
  C total = 0;
  line.for_each_batch([&](int64_t first, int valid) {
    line.load(dy, out_gradient, first, valid);
    line.load(y, out, first, valid);
    C sum = 0;
    for (int k = 0; k < BATCH; k++)
      for (int j = 0; j < Width; j++)
        sum += dy[k][j] * (logarithm ? 1 : y[k][j]);
    total += sum;
  });
  total = by.reduce(total, plus{});
  line.for_each_batch([&](int64_t first, int valid) {
    line.load(dy, out_gradient, first, valid);
    line.load(y, out, first, valid);
    for (int k = 0; k < BATCH; k++)
      for (int j = 0; j < Width; j++)
        dy[k][j] = logarithm ? dy[k][j] - exp(y[k][j]) * total : y[k][j] * (dy[k][j] - total);
    line.store(in_gradient, dy, first, valid);
  });
}

/* Calls `launch` with a value of the type to compute in, the vector width, the lines and a team. */
template <typename Launch>
void dispatch_lines(std::initializer_list<const array *> arrays, Launch launch) {
  const dense_lines lines(*arrays.begin());
  if (lines.count == 0 || lines.length == 0)
    return;
  bool quads = lines.inner == 1 && lines.length % QUAD == 0;
  bool wide = false;
  for (const array *a : arrays) {
    quads = quads && is_aligned(a->data, QUAD * gt_dtype_size(a->dtype));
    wide = wide || a->dtype == GT_F64;
  }
  const auto run = [&](auto zero, auto width) {
    launch(zero, width, lines,
           team_for(lines.count, lines.length / width, PER_LANE, lines.inner > 1));
  };
  if (wide)
    run(double{}, std::integral_constant<int, 1>{});
  else if (quads)
    run(float{}, std::integral_constant<int, QUAD>{});
  else
    run(float{}, std::integral_constant<int, 1>{});
}

} // namespace

void cuda_softmax(const softmax_args *args) {
  dispatch_lines({args->in, args->out}, [&](auto zero, auto width, dense_lines lines, team by) {
    softmax_kernel<decltype(zero), width>
        <<<by.blocks(lines.count), TEAM_BLOCK_THREADS, 0, gpu.stream>>>(
            elements_of(args->out), elements_of(args->in), lines, by, args->logarithm);
  });
}

void cuda_softmax_backward(const softmax_backward_args *args) {
  dispatch_lines({args->in_gradient, args->out, args->out_gradient},
                 [&](auto zero, auto width, dense_lines lines, team by) {
                   softmax_backward_kernel<decltype(zero), width>
                       <<<by.blocks(lines.count), TEAM_BLOCK_THREADS, 0, gpu.stream>>>(
                           elements_of(args->in_gradient), elements_of(args->out),
                           elements_of(args->out_gradient), lines, by, args->logarithm);
                 });
}
