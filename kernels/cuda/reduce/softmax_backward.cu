#include "kernels/cuda/common/elements.cuh"
#include "kernels/cuda/common/enqueue.cuh"
#include "kernels/cuda/reduce/team.cuh"

namespace {

/* The vectors of each input that a lane holds at once. */
constexpr int BATCH = 4;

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
    softmax_backward_kernel(elements in_gradient, elements out, elements out_gradient,
                            dense_lines lines, team by, bool logarithm) {
  await_earlier_kernels();
  const line_view<C, BATCH, Width> line(lines, by);
  C y[BATCH][Width];
  C dy[BATCH][Width];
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
    for (int k = 0; k < BATCH; k++)
      for (int j = 0; j < Width; j++)
        sum += dy[k][j] * (logarithm ? 1 : y[k][j]);
    total += sum;
  });
  total = by.reduce(total, plus{});
  line.for_each_batch([&](int64_t first, int valid) {
    if (!line.is_one_batch())
      load(first, valid);
    for (int k = 0; k < BATCH; k++)
      for (int j = 0; j < Width; j++)
        dy[k][j] = logarithm ? dy[k][j] - exp(y[k][j]) * total : y[k][j] * (dy[k][j] - total);
    line.store(in_gradient, dy, first, valid);
  });
}

/* Whether each line is made of whole, aligned quads. */
bool has_quad_lines(const array *a) {
  return a->shape.dims[2] == 1 && a->shape.dims[1] % QUAD == 0 &&
         is_aligned(a->data, QUAD * gt_dtype_size(a->dtype));
}

template <typename C, int Width>
void launch(const softmax_backward_args *args) {
  const dense_lines lines(args->out);
  const team by = team_for(lines.count, lines.length / Width, BATCH, lines.inner > 1);
  enqueue(softmax_backward_kernel<C, Width>, {by.blocks(lines.count), TEAM_BLOCK_THREADS},
          elements_of(args->in_gradient), elements_of(args->out), elements_of(args->out_gradient),
          lines, by, args->logarithm);
}

} // namespace

void cuda_softmax_backward(const softmax_backward_args *args) {
  if (array_count(args->out) == 0)
    return;
  if (args->in_gradient->dtype == GT_F64 || args->out->dtype == GT_F64)
    launch<double, 1>(args);
  else if (has_quad_lines(args->in_gradient) && has_quad_lines(args->out) &&
           has_quad_lines(args->out_gradient))
    launch<float, QUAD>(args);
  else
    launch<float, 1>(args);
}
