/* The scans other than a sum. A thread walks along one piece of a line. If a line has several,
 * their totals are found and scanned first, in the same way. The bound is the first-level cache
 * where lines are contiguous, and memory where they lie side by side. */
#include "kernels/cuda/common/elements.cuh"
#include "kernels/cuda/common/enqueue.cuh"
#include "kernels/map_math.h"

namespace {

constexpr int THREADS = 128;
constexpr int BATCH = 4;
constexpr int64_t PIECE = 32;

struct scan_problem {
  map_function function;
  elements out, in;
  int64_t outer, length, inner, pieces;
  bool reverse;
};

template <typename C>
DEVICE C combine(map_function function, C a, C b) {
  if (function == MAP_MUL)
    return a * b;
  if constexpr (std::is_same_v<C, float>) {
    if (function == MAP_LOGADDEXP)
      return log_add_exp_f32(a, b);
  } else if constexpr (std::is_same_v<C, double>) {
    if (function == MAP_LOGADDEXP)
      return log_add_exp_f64(a, b);
  }
  return (function == MAP_MAXIMUM ? a > b : a < b) || a != a ? a : b;
}

/* `totals` is [outer, pieces, inner], with the pieces in the order of the scan. It is written if
 * `totalling`. Otherwise it has been scanned, and the output is written. */
template <typename C>
__global__ void __launch_bounds__(THREADS) scan_kernel(scan_problem p, C *totals, bool totalling) {
  await_earlier_kernels();
  for (int64_t i = grid_thread(); i < p.outer * p.pieces * p.inner; i += grid_threads()) {
    const int64_t piece = i / p.inner % p.pieces;
    const int64_t start = i / p.inner / p.pieces * p.length * p.inner + i % p.inner;
    const int64_t end = min((piece + 1) * PIECE, p.length);
    bool started = !totalling && piece > 0;
    C total = started ? totals[i - p.inner] : 0;
    for (int64_t first = piece * PIECE; first < end; first += BATCH) {
      const int valid = (int)min(end - first, (int64_t)BATCH);
      const auto place = [&](int k) {
        return start + (p.reverse ? p.length - 1 - (first + k) : first + k) * p.inner;
      };
      C values[BATCH][1];
      load_batch(values, p.in.dtype, valid, [&](int k) { return p.in.at(place(k)); });
#pragma unroll
      for (int k = 0; k < BATCH; k++) {
        if (k < valid)
          total = started ? combine(p.function, total, values[k][0]) : values[k][0];
        values[k][0] = total;
        started = true;
      }
      if (!totalling)
        store_batch(values, p.out.dtype, valid, [&](int k) { return p.out.at(place(k)); });
    }
    if (totalling)
      totals[i] = total;
  }
}

/* `spare` has room for the totals of this level and of those above it. The output may be the input.
 */
template <typename C>
void scan(scan_problem p, gt_dtype compute, C *spare) {
  p.pieces = ceil_div(p.length, PIECE);
  const int64_t count = p.outer * p.pieces * p.inner;
  const launch_shape shape = {blocks_for(count, THREADS), THREADS};
  if (p.pieces > 1) {
    const elements totals = {(char *)spare, compute, (int)sizeof(C)};
    enqueue(scan_kernel<C>, shape, p, spare, true);
    scan({p.function, totals, totals, p.outer, p.pieces, p.inner}, compute, spare + count);
  }
  enqueue(scan_kernel<C>, shape, p, spare, false);
}

} // namespace

void cuda_scan(const scan_args *args) {
  if (array_count(args->in) == 0)
    return;
  const int64_t *dims = args->in->shape.dims;
  const gt_dtype compute = dtype_compute(args->out->dtype);
  int64_t totals = 1;
  for (int64_t length = dims[1]; length > PIECE; length = ceil_div(length, PIECE))
    totals += dims[0] * ceil_div(length, PIECE) * dims[2];
  const workspace spare(totals * gt_dtype_size(compute));
  if (!spare)
    return;
  const scan_problem problem = {
      args->function, elements_of(args->out), elements_of(args->in), dims[0], dims[1], dims[2], 0,
      args->reverse};
  dispatch_compute(compute,
                   [&](auto zero) { scan(problem, compute, spare.data<decltype(zero)>()); });
}
