#include "kernels/cuda/elements.cuh"
#include "kernels/cuda/enqueue.cuh"
#include "kernels/cuda/reducers.cuh"
#include "kernels/cuda/team.cuh"

namespace {

/* The vectors of each input that a lane holds at once. */
constexpr int FORWARD_BATCH = 8;
constexpr int BACKWARD_BATCH = 4;

/* One team's line, in vectors of Width elements. It is at the same place in every array. */
template <typename C, int Batch, int Width>
struct line_view {
  using batch = C[Batch][Width];
  team by;
  int64_t start, step, vectors;

  DEVICE line_view(const dense_lines &lines, team by)
      : by(by), start(lines.start(by.line())), step(lines.inner * Width),
        vectors(by.line() < lines.count ? lines.length / Width : 0) {
  }

  template <typename Body>
  DEVICE void for_each_batch(Body body) const {
    by.for_each_batch<Batch>(0, vectors, body);
  }

  DEVICE bool is_one_batch() const {
    return vectors <= Batch * by.lanes();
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

/* A team for each line. One that is too long for the team's registers is read twice, the second
 * time mostly from the caches. The bound is memory. */
template <typename C, int Width>
__global__ void __launch_bounds__(TEAM_BLOCK_THREADS)
    softmax_kernel(elements out, elements in, dense_lines lines, team by, bool logarithm) {
  await_earlier_kernels();
  const line_view<C, FORWARD_BATCH, Width> line(lines, by);
  const logsumexp_reducer<C> reducer;
  auto state = reducer.start();
  C x[FORWARD_BATCH][Width];
  line.for_each_batch([&](int64_t first, int valid) {
    line.load(x, in, first, valid);
    reducer.add(state, x, valid);
  });
  state = by.reduce(state, reducer);
  const C sum = isinf(state.largest) ? NAN : state.sum;
  const C normaliser = logarithm ? log(sum) : 1 / sum;
  line.for_each_batch([&](int64_t first, int valid) {
    if (!line.is_one_batch())
      line.load(x, in, first, valid);
    const auto replace = [&](auto function) {
#pragma unroll
      for (auto &vector : x)
        for (C &value : vector)
          value = function(value - state.largest);
    };
    if (logarithm)
      replace([&](C shifted) { return shifted - normaliser; });
    else
      replace([&](C shifted) { return exp(shifted) * normaliser; });
    line.store(out, x, first, valid);
  });
}

/* Tiled as softmax_kernel is, with the same bound. */
template <typename C, int Width>
__global__ void __launch_bounds__(TEAM_BLOCK_THREADS)
    softmax_backward_kernel(elements in_gradient, elements out, elements out_gradient,
                            dense_lines lines, team by, bool logarithm) {
  await_earlier_kernels();
  const line_view<C, BACKWARD_BATCH, Width> line(lines, by);
  C y[BACKWARD_BATCH][Width];
  C dy[BACKWARD_BATCH][Width];
  const auto load = [&](int64_t first, int valid) {
    if constexpr (Width == QUAD) {
      fetch_quads(dy, out.dtype, valid, line.addresses(out_gradient, first));
      line.load(y, out, first, valid);
      decode_quads(dy, out.dtype);
    } else {
      line.load(dy, out_gradient, first, valid);
      line.load(y, out, first, valid);
    }
  };
  C total = 0;
  line.for_each_batch([&](int64_t first, int valid) {
    load(first, valid);
    C sum = 0;
    for (int k = 0; k < BACKWARD_BATCH; k++)
      for (int j = 0; j < Width; j++)
        sum += dy[k][j] * (logarithm ? 1 : y[k][j]);
    total += sum;
  });
  total = by.reduce(total, plus{});
  line.for_each_batch([&](int64_t first, int valid) {
    if (!line.is_one_batch())
      load(first, valid);
    for (int k = 0; k < BACKWARD_BATCH; k++)
      for (int j = 0; j < Width; j++)
        dy[k][j] = logarithm ? dy[k][j] - exp(y[k][j]) * total : y[k][j] * (dy[k][j] - total);
    line.store(in_gradient, dy, first, valid);
  });
}

/* Calls `launch` with a value of the type to compute in, the vector width, the lines and a team. */
template <typename Launch>
void dispatch_lines(std::initializer_list<const array *> arrays, int batch, Launch launch) {
  const dense_lines lines(*arrays.begin());
  if (lines.count == 0 || lines.length == 0)
    return;
  bool quads = true;
  bool wide = false;
  for (const array *a : arrays) {
    quads = quads && has_quad_lines(a);
    wide = wide || a->dtype == GT_F64;
  }
  const auto run = [&](auto zero, auto width) {
    launch(zero, width, lines, team_for(lines.count, lines.length / width, batch, lines.inner > 1));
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
  dispatch_lines(
      {args->in, args->out}, FORWARD_BATCH, [&](auto zero, auto width, dense_lines lines, team by) {
        enqueue(softmax_kernel<decltype(zero), width>, {by.blocks(lines.count), TEAM_BLOCK_THREADS},
                elements_of(args->out), elements_of(args->in), lines, by, args->logarithm);
      });
}

void cuda_softmax_backward(const softmax_backward_args *args) {
  dispatch_lines({args->in_gradient, args->out, args->out_gradient}, BACKWARD_BATCH,
                 [&](auto zero, auto width, dense_lines lines, team by) {
                   enqueue(softmax_backward_kernel<decltype(zero), width>,
                           {by.blocks(lines.count), TEAM_BLOCK_THREADS},
                           elements_of(args->in_gradient), elements_of(args->out),
                           elements_of(args->out_gradient), lines, by, args->logarithm);
                 });
}
