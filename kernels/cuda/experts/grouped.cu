/* The grouped products for any GPU, dtype and strides, where those of hopper.cu do not serve. */
#include "kernels/cuda/common/enqueue.cuh"
#include "kernels/cuda/experts/tiles.cuh"

namespace {

constexpr int SIDE = 64, DEPTH = 16;
constexpr int THREADS_ALONG = 16, THREADS = THREADS_ALONG * THREADS_ALONG;
constexpr int OWN = SIDE / THREADS_ALONG;
constexpr int BLOCKS_PER_MULTIPROCESSOR = 8;

/* A factor, by the dimension that is summed over and the outer one that is not. */
struct factor {
  const void *data;
  const int32_t *picks;
  int64_t group_stride, outer_stride, term_stride;
};

struct problem {
  factor a, b;
  void *out;
  int64_t rows, columns, terms; /* the groups give the first or the last */
  bool over_terms, accumulate;
  tile_table table;
};

struct range {
  int64_t begin, end;
};

/* Neighbouring threads read neighbouring elements, whichever way the factor lies. */
template <typename T, typename C>
DEVICE void load_slice(C (&slice)[DEPTH][SIDE + 1], const factor &f, int group, range outer,
                       range terms, bool picks_terms) {
  const bool along_terms = f.term_stride < f.outer_stride;
  for (int i = threadIdx.x; i < DEPTH * SIDE; i += THREADS) {
    const int t = along_terms ? i % DEPTH : i / SIDE, o = along_terms ? i / DEPTH : i % SIDE;
    int64_t term = terms.begin + t, place = outer.begin + o;
    C value = 0;
    if (term < terms.end && place < outer.end) {
      if (f.picks && picks_terms)
        term = f.picks[term];
      else if (f.picks)
        place = f.picks[place];
      value = convert<C>(
          ((const T *)
               f.data)[group * f.group_stride + place * f.outer_stride + term * f.term_stride]);
    }
    slice[t][o] = value;
  }
}

/* A block has a [64, 64] tile, and a thread 16 of its elements. The bound is shared memory. */
template <typename T, typename Out>
__global__ void __launch_bounds__(THREADS) grouped_kernel(const __grid_constant__ problem p) {
  using C = compute_type<T>;
  __shared__ C a[DEPTH][SIDE + 1], b[DEPTH][SIDE + 1];
  await_earlier_kernels();
  const int y = threadIdx.x / THREADS_ALONG, x = threadIdx.x % THREADS_ALONG;
  for (int64_t number = blockIdx.x; number < p.table.count<int64_t>(); number += gridDim.x) {
    const group_tile tile = p.table.at(number);
    const range own = {tile.begin, tile.begin + tile.size};
    range rows = p.over_terms ? range{0, p.rows} : own;
    rows.begin += (int64_t)tile.row * SIDE;
    const range columns = {(int64_t)tile.column * SIDE, p.columns};
    C sums[OWN][OWN] = {};
    for (range terms = p.over_terms ? own : range{0, tile.group < 0 ? 0 : p.terms};
         terms.begin < terms.end; terms.begin += DEPTH) {
      load_slice<T>(a, p.a, tile.group, rows, terms, p.over_terms);
      load_slice<T>(b, p.b, tile.group, columns, terms, p.over_terms);
      __syncthreads();
#pragma unroll
      for (int t = 0; t < DEPTH; t++) {
#pragma unroll
        for (int i = 0; i < OWN * OWN; i++)
          sums[i / OWN][i % OWN] = fma(a[t][y + i / OWN * THREADS_ALONG],
                                       b[t][x + i % OWN * THREADS_ALONG], sums[i / OWN][i % OWN]);
      }
      __syncthreads();
    }
    Out *matrix = (Out *)p.out + (p.over_terms ? tile.group * p.rows * p.columns : 0);
#pragma unroll
    for (int i = 0; i < OWN * OWN; i++) {
      const int64_t row = rows.begin + y + i / OWN * THREADS_ALONG;
      const int64_t column = columns.begin + x + i % OWN * THREADS_ALONG;
      if (row >= rows.end || column >= columns.end)
        continue;
      Out &to = matrix[row * p.columns + column];
      to = convert<Out>(sums[i / OWN][i % OWN] + (p.accumulate ? convert<C>(to) : 0));
    }
  }
}

void run(const grouped_job &job) {
  if (array_count(&job.out) == 0 || run_grouped_on_hopper(job))
    return;
  const workspace memory(tile_table_bytes(job));
  if (!memory)
    return;
  const int64_t *a = job.a.stride, *b = job.b.stride;
  const int term = job.over_terms ? 0 : 1;
  const problem p = {{job.a.data, job.a_picks, 0, a[1 - term], a[term]},
                     {job.b.data, job.b_picks, job.over_terms ? 0 : b[0], b[term + 1], b[term]},
                     job.out.data,
                     job.out.shape.dims[1],
                     job.columns(),
                     job.a.shape.dims[1],
                     job.over_terms,
                     job.accumulate,
                     make_tile_table(job, SIDE, SIDE, memory.data())};
  const launch_shape shape = {
      resident_blocks_for(job.most_tiles_down(SIDE) * p.table.across, 1, BLOCKS_PER_MULTIPROCESSOR),
      THREADS};
  dispatch_float(job.a.dtype, [&](auto zero) {
    using T = decltype(zero);
    enqueue(job.out.dtype == job.a.dtype ? grouped_kernel<T, T>
                                         : grouped_kernel<T, compute_type<T>>,
            shape, p);
  });
}

} // namespace

void cuda_grouped_product(const grouped_product_args *args) {
  run({*args->out, *args->in.values, *args->weights, args->in.picks, nullptr, args->groups, false,
       args->zeros_rest, false});
}

void cuda_grouped_gradient(const grouped_gradient_args *args) {
  array transposed;
  const grouped_gradient_args dense = gradient_made_dense(args, &transposed);
  run({*dense.out, *dense.left.values, *dense.right.values, dense.left.picks, dense.right.picks,
       args->groups, true, false, args->accumulate});
}
