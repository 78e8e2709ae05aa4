/* Products so small that a launch is their whole cost, and a call to cuBLASLt several times that.
 */
#include "kernels/cuda/common/common.cuh"
#include "kernels/cuda/common/enqueue.cuh"
#include "kernels/cuda/matmul/product.h"

namespace {

constexpr int BLOCK_THREADS = 128;
constexpr int TERMS_PER_LANE = 4;
constexpr int MOST_TERMS = 512;
constexpr int MOST_PRODUCTS = 1 << 18;

template <typename T>
struct factor {
  const T *data;
  int64_t stride[3];

  explicit factor(const array &a)
      : data((const T *)a.data), stride{a.stride[BATCH], a.stride[ROWS], a.stride[COLUMNS]} {
  }

  DEVICE compute_type<T> at(int batch, int row, int column) const {
    return convert<compute_type<T>>(
        data[batch * stride[BATCH] + row * stride[ROWS] + column * stride[COLUMNS]]);
  }
};

struct small_sizes {
  int outputs, m, n, k, lanes;
};

/* A group of lanes for each output, which share its terms. It is bound by latency. */
template <typename T, typename Out>
__global__ void __launch_bounds__(BLOCK_THREADS)
    small_product(Out *out, factor<T> a, factor<T> b, const Out *bias, small_sizes size,
                  bool accumulate) {
  using C = compute_type<T>;
  const int output = (int)grid_thread() / size.lanes;
  const int lane = (int)threadIdx.x % size.lanes;
  const int column = output % size.n;
  const int row = output / size.n % size.m;
  const int batch = output / size.n / size.m;
  const bool exists = output < size.outputs;
  C sum = 0;
  await_earlier_kernels();
  if (exists && lane == 0 && (bias || accumulate))
    sum = convert<C>(bias ? bias[column] : out[output]);
#pragma unroll TERMS_PER_LANE
  for (int term = lane; exists && term < size.k; term += size.lanes)
    sum += a.at(batch, row, term) * b.at(batch, term, column);
  sum = warp_reduce(sum, plus{}, size.lanes);
  if (exists && lane == 0)
    out[output] = convert<Out>(sum);
}

template <typename T, typename Out>
void launch(const product *job) {
  const int64_t *dims = job->out.shape.dims;
  const int k = (int)job->a.shape.dims[COLUMNS];
  const small_sizes size = {(int)array_count(&job->out), (int)dims[ROWS], (int)dims[COLUMNS], k,
                            power_of_two_for(ceil_div(k, TERMS_PER_LANE), WARP_THREADS)};
  enqueue(small_product<T, Out>,
          {blocks_for(size.outputs * size.lanes, BLOCK_THREADS), BLOCK_THREADS},
          (Out *)product_target(job, CUBLASLT_EPILOGUE_BIAS)->data, factor<T>(job->a),
          factor<T>(job->b), (const Out *)job->bias.data, size, job->accumulate);
}

} // namespace

bool product_is_small(const product *job) {
  const int64_t terms = job->a.shape.dims[COLUMNS];
  return matmul_epilogue == EPILOGUE_FASTER && terms <= MOST_TERMS &&
         array_count(&job->out) * terms <= MOST_PRODUCTS;
}

void small_product_run(const product *job) {
  dispatch_float(job->a.dtype, [&](auto zero) {
    using T = decltype(zero);
    if (job->out.dtype == job->a.dtype)
      launch<T, T>(job);
    else
      launch<T, compute_type<T>>(job);
  });
  product_finish(job, CUBLASLT_EPILOGUE_BIAS);
  if (job->bias_gradient.data)
    sum_bias_gradient(job);
}
