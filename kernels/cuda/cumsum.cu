#include "kernels/cuda/elements.cuh"
#include "kernels/cuda/team.cuh"

namespace {

constexpr int BATCH = 8;
/* Spans cost a second reading, so only long lines have them. */
constexpr int LEAST_PER_LANE = 16 * BATCH;

template <typename C>
struct scan_problem {
  elements out, in;
  dense_lines lines;
  team by;
  int64_t span;
  bool reverse;
  C *totals; /* [spans, lines] */
};

/* A team for each span of a line. It takes a tile at a time, in which each lane has BATCH elements
 * in a row. Where there are several spans, a first launch only totals them. The bound is memory. */
template <typename C>
__global__ void __launch_bounds__(TEAM_BLOCK_THREADS)
    cumsum_kernel(scan_problem<C> p, bool only_total) {
  const team by = p.by;
  const int64_t line = by.line();
  const bool exists = line < p.lines.count;
  const int64_t step = p.reverse ? -p.lines.inner : p.lines.inner;
  const int64_t start = p.lines.start(line) - (p.reverse ? (p.lines.length - 1) * step : 0);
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
    const int valid = exists ? (int)min(end - first, int64_t{BATCH}) : 0;
    C values[BATCH][1];
    load_batch(values, p.in.dtype, valid, spaced(p.in.at(start + first * step), step * p.in.bytes));
    for (int k = 1; k < BATCH; k++)
      values[k][0] += values[k - 1][0];
    C total = values[BATCH - 1][0];
    const C before = carry + by.scan(total);
    carry += total;
    for (int k = 0; k < BATCH; k++)
      values[k][0] += before;
    if (!only_total)
      store_batch(values, p.out.dtype, valid,
                  spaced(p.out.at(start + first * step), step * p.out.bytes));
  }
  if (only_total && exists && by.lane() == 0)
    p.totals[blockIdx.y * p.lines.count + line] = carry;
}

} // namespace

void cuda_cumsum(const cumsum_args *args) {
  if (array_count(args->in) == 0)
    return;
  const dense_lines lines(args->in);
  const team by = team_for(lines.count, lines.length, BATCH, lines.inner > 1);
  const spans cut = spans_for(by, lines.count, lines.length, LEAST_PER_LANE);
  const dim3 grid(by.blocks(lines.count), cut.count);
  dispatch_compute(dtype_compute(args->in->dtype), [&](auto zero) {
    using C = decltype(zero);
    const workspace totals(cut.count > 1 ? cut.count * lines.count * sizeof(C) : 0);
    if (!totals)
      return;
    const scan_problem<C> problem = {
        elements_of(args->out), elements_of(args->in), lines, by, cut.items,
        args->reverse,          totals.data<C>()};
    if (cut.count > 1)
      cumsum_kernel<<<grid, TEAM_BLOCK_THREADS, 0, gpu.stream>>>(problem, true);
    cumsum_kernel<<<grid, TEAM_BLOCK_THREADS, 0, gpu.stream>>>(problem, false);
  });
}
