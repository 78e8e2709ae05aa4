#include "kernels/cuda/elements.cuh"
#include "kernels/cuda/enqueue.cuh"
#include "kernels/cuda/team.cuh"

namespace {

constexpr int BATCH = 8;
/* Spans cost a second reading, so only long lines have them. */
constexpr int LEAST_PER_LANE = 16 * BATCH;
constexpr int RESIDENT_BLOCKS = 6;
constexpr int RESIDENT_WARPS = RESIDENT_BLOCKS * TEAM_BLOCK_THREADS / WARP_THREADS;

template <typename C>
struct scan_problem {
  elements out, in;
  dense_lines lines;
  team by;
  int64_t span;
  bool reverse;
  C *totals; /* [spans, lines] */
};

template <typename C, int Count, int Width>
DEVICE void reverse_each(C (&vectors)[Count][Width]) {
  for (auto &vector : vectors)
    for (int j = 0; j < Width / 2; j++) {
      const C first = vector[j];
      vector[j] = vector[Width - 1 - j];
      vector[Width - 1 - j] = first;
    }
}

/* A team for each span of a line. It takes a tile at a time, in which each lane has BATCH elements
 * in a row. Where there are several spans, a first launch only totals them. The bound is memory. */
template <typename C, int Width>
__global__ void __launch_bounds__(TEAM_BLOCK_THREADS)
    cumsum_kernel(scan_problem<C> p, bool only_total) {
  await_earlier_kernels();
  const team by = p.by;
  const int64_t line = by.line();
  const bool exists = line < p.lines.count;
  const int64_t step = p.reverse ? -p.lines.inner : p.lines.inner;
  const int64_t start = p.lines.start(line) - (p.reverse ? (p.lines.length - Width) * step : 0);
  C carry = 0;
  if (!only_total && blockIdx.y > 0) {
    by.for_each_batch<1>(0, exists ? blockIdx.y : 0, [&](int64_t span, int) {
      carry += p.totals[span * p.lines.count + line];
    });
    carry = by.reduce(carry, plus{});
  }
  const int64_t end = min((blockIdx.y + 1) * p.span, p.lines.length);
  for (int64_t tile = blockIdx.y * p.span; tile < end; tile += BATCH * by.lanes()) {
    const int64_t first = tile + BATCH * by.lane();
    const int valid = exists ? (int)min(end - first, int64_t{BATCH}) / Width : 0;
    const auto addresses = [&](const elements &of) {
      return spaced(of.at(start + first * step), Width * step * of.bytes);
    };
    C values[BATCH / Width][Width];
    load_batch(values, p.in.dtype, valid, addresses(p.in));
    if (p.reverse)
      reverse_each(values);
    C total = 0;
    for (auto &vector : values)
      for (C &value : vector)
        value = total += value;
    const C before = carry + by.scan(total);
    carry += total;
    for (auto &vector : values)
      for (C &value : vector)
        value += before;
    if (p.reverse)
      reverse_each(values);
    if (!only_total)
      store_batch(values, p.out.dtype, valid, addresses(p.out));
  }
  if (only_total && exists && by.lane() == 0)
    p.totals[blockIdx.y * p.lines.count + line] = carry;
}

} // namespace

void cuda_cumsum(const cumsum_args *args) {
  if (array_count(args->in) == 0)
    return;
  const dense_lines lines(args->in);
  /* If there are lines enough, a team is at most a warp, which needs no barriers. */
  const bool many = lines.count >= gpu.multiprocessors * RESIDENT_WARPS;
  const int64_t per_lane = many ? max64(ceil_div(lines.length, WARP_THREADS), BATCH) : BATCH;
  const team by = team_for(lines.count, lines.length, per_lane, lines.inner > 1);
  const spans cut = spans_for(by, lines.count, lines.length, LEAST_PER_LANE, RESIDENT_BLOCKS);
  const dim3 grid(by.blocks(lines.count), cut.count);
  dispatch_compute(dtype_compute(args->in->dtype), [&](auto zero) {
    using C = decltype(zero);
    const workspace totals(cut.count > 1 ? cut.count * lines.count * sizeof(C) : 0);
    if (!totals)
      return;
    const scan_problem<C> problem = {
        elements_of(args->out), elements_of(args->in), lines, by, cut.items,
        args->reverse,          totals.data<C>()};
    auto *kernel = cumsum_kernel<C, 1>;
    if constexpr (std::is_same_v<C, float>)
      if (has_quad_lines(args->in) && has_quad_lines(args->out))
        kernel = cumsum_kernel<C, QUAD>;
    if (cut.count > 1)
      enqueue(kernel, {grid, TEAM_BLOCK_THREADS}, problem, true);
    enqueue(kernel, {grid, TEAM_BLOCK_THREADS}, problem, false);
  });
}
