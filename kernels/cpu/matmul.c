/* Matrix products, bound by OpenBLAS's GEMM. The output is cut into tiles, and our threads share
 * them. OpenBLAS runs each on the thread that calls it, so the two thread pools never compete.
 * Factors that it cannot read are first copied, f16 and bf16 to f32. A tile gets its bias,
 * activation and rounding while it is still in the cache. */
#include "kernels/cpu/common/parallel.h"
#include "kernels/cpu/common/span.h"
#include "kernels/cpu/common/wide_gemm.h"
#include "kernels/kernels.h"
#include "runtime/allocator.h"
#include "runtime/device.h"
#include "runtime/error.h"

#include <cblas.h>
#include <inttypes.h>
#include <limits.h>

enum {
  LARGEST_TILE = 1024,
  SMALLEST_TILE = 64,
  DETERMINISTIC_TILES = 8,   /* stands in for the threads, which may differ between ranks */
  MULTIPLY_ADDS_PER_COST = 4 /* a GEMM keeps its operands in registers */
};

/* A batch of matrices as BLAS takes them. */
typedef struct factor {
  array values;
  bool transposed;
  int leading;
  storage *copy;
} factor;

typedef struct matmul_plan {
  const matmul_args *args;
  gt_dtype compute;
  factor a, b;
  int64_t m, n, k, batches;
  int64_t tile_rows, tile_columns;
} matmul_plan;

/* Whether the matrices are row-major for BLAS, taking `inner` as the dimension along a row. */
static bool find_leading(factor *f, int64_t outer, int64_t inner) {
  const array *a = &f->values;
  int64_t length = max64(a->shape.dims[inner], 1);
  int64_t leading = a->shape.dims[outer] > 1 ? a->stride[outer] : length;
  f->transposed = inner < outer;
  f->leading = (int)min64(leading, INT_MAX);
  return (length == 1 || a->stride[inner] == 1) && leading >= length && leading <= INT_MAX;
}

static bool is_readable(factor *f) {
  int64_t last = f->values.shape.ndim - 1;
  return find_leading(f, last - 1, last) || find_leading(f, last, last - 1);
}

/* A copy keeps the order of the elements in memory, and holds a broadcast batch only once. */
static bool prepare(factor *f, const array *given, gt_dtype compute) {
  f->values = *given;
  if (given->dtype == compute && is_readable(f))
    return true;
  int64_t last = given->shape.ndim - 1;
  int64_t inner = given->stride[last - 1] < given->stride[last] ? last - 1 : last;
  array source = array_transpose(given, inner, last);
  for (int64_t d = 0; d < last - 1; d++)
    if (source.stride[d] == 0)
      source.shape.dims[d] = 1;
  array copy = array_dense(NULL, compute, GT_CPU, &source.shape);
  f->copy = storage_create(GT_CPU, array_bytes(&copy));
  if (!f->copy)
    return false;
  copy.data = f->copy->data;
  if (!settings.no_kernels)
    cpu_map(&(map_args){.compute = compute, .out = &copy, .in = {{.array = &source}}});
  copy = array_transpose(&copy, inner, last);
  f->values = array_expand(&copy, &given->shape);
  return is_readable(f);
}

/* One matrix of a batch, from `row` and `column` on. */
static array submatrix(const array *a, int64_t batch, int64_t row, int64_t column, gt_shape shape) {
  int64_t last = a->shape.ndim - 1;
  int64_t offset = row * a->stride[last - 1] + column * a->stride[last];
  for (int64_t d = last - 2; d >= 0; d--) {
    offset += batch % a->shape.dims[d] * a->stride[d];
    batch /= a->shape.dims[d];
  }
  return (array){span_at(a, offset, 1, 1).data,
                 a->dtype,
                 GT_CPU,
                 shape,
                 {a->stride[last - 1], a->stride[last]}};
}

static void gemm(const matmul_plan *plan, const array *c, const void *a, const void *b, bool add) {
  enum CBLAS_TRANSPOSE a_order = plan->a.transposed ? CblasTrans : CblasNoTrans;
  enum CBLAS_TRANSPOSE b_order = plan->b.transposed ? CblasTrans : CblasNoTrans;
  int m = (int)c->shape.dims[0];
  int n = (int)c->shape.dims[1];
  int leading = (int)max64(c->stride[0], n);
  const gemm_problem problem = {{a, plan->a.leading, plan->a.transposed},
                                {b, plan->b.leading, plan->b.transposed},
                                c->data,
                                leading,
                                m,
                                n,
                                plan->k,
                                add};
  if (plan->compute == GT_F32 && wide_gemm(&problem))
    return;
  if (plan->compute == GT_F32)
    cblas_sgemm(CblasRowMajor, a_order, b_order, m, n, (int)plan->k, 1, a, plan->a.leading, b,
                plan->b.leading, add, c->data, leading);
  else
    cblas_dgemm(CblasRowMajor, a_order, b_order, m, n, (int)plan->k, 1, a, plan->a.leading, b,
                plan->b.leading, add, c->data, leading);
}

/* With no `from`, it fills with zeros. */
static void apply(const matmul_plan *plan, map_function function, const array *to,
                  const array *from) {
  if (function != MAP_COPY || !from || to->data != from->data)
    cpu_map(&(map_args){function, plan->compute, to, {{.array = from}}});
}

static void multiply_tile(const matmul_plan *plan, int64_t batch, int64_t row, int64_t column,
                          void *scratch) {
  const matmul_args *args = plan->args;
  gt_shape shape =
      GT_SHAPE(min64(plan->tile_rows, plan->m - row), min64(plan->tile_columns, plan->n - column));
  array out = submatrix(args->out, batch, row, column, shape);
  array before =
      args->pre_activation ? submatrix(args->pre_activation, batch, row, column, shape) : out;
  array product = scratch          ? array_dense(scratch, plan->compute, GT_CPU, &shape)
                  : args->backward ? out
                                   : before;
  if (args->bias) {
    array bias = array_slice(args->bias, 0, column, shape.dims[1], 1);
    bias = array_expand(&bias, &shape);
    apply(plan, MAP_COPY, &product, &bias);
  } else if (args->accumulate || plan->k == 0) {
    apply(plan, MAP_COPY, &product, args->accumulate ? &out : NULL);
  }
  if (plan->k > 0)
    gemm(plan, &product, submatrix(&plan->a.values, batch, row, 0, shape).data,
         submatrix(&plan->b.values, batch, 0, column, shape).data, args->bias || args->accumulate);
  if (args->backward) {
    cpu_map(&(map_args){map_slope(args->activation), plan->compute, &out, {{&product}, {&before}}});
    return;
  }
  if (args->pre_activation)
    apply(plan, MAP_COPY, &before, &product);
  apply(plan, args->activation, &out, &product);
}

static void multiply_tiles(const void *context, int64_t begin, int64_t end, void *scratch) {
  if (settings.no_kernels)
    return;
  const matmul_plan *plan = context;
  int64_t down = ceil_div(plan->m, plan->tile_rows);
  int64_t across = ceil_div(plan->n, plan->tile_columns);
  for (int64_t tile = begin; tile < end; tile++)
    multiply_tile(plan, tile / across / down, tile / across % down * plan->tile_rows,
                  tile % across * plan->tile_columns, scratch);
}

/* Large square tiles repack the factors least. They are cut further until the threads have about
 * equal shares. Gives the number of tiles. */
static int64_t choose_tiles(matmul_plan *plan) {
  const int64_t plenty = 4;
  const int64_t alignment = 16;
  int64_t threads = settings.deterministic ? DETERMINISTIC_TILES : max64(settings.cpu_threads, 1);
  int64_t down = ceil_div(plan->m, LARGEST_TILE);
  int64_t across = ceil_div(plan->n, LARGEST_TILE);
  for (;;) {
    int64_t tiles = plan->batches * down * across;
    if (tiles % threads == 0 || tiles >= plenty * threads ||
        max64(plan->m / down, plan->n / across) < 2 * SMALLEST_TILE)
      break;
    if (plan->m / down >= plan->n / across)
      down++;
    else
      across++;
  }
  plan->tile_rows = min64(ceil_div(plan->m, down * alignment) * alignment, plan->m);
  plan->tile_columns = min64(ceil_div(plan->n, across * alignment) * alignment, plan->n);
  return plan->batches * ceil_div(plan->m, plan->tile_rows) * ceil_div(plan->n, plan->tile_columns);
}

static void multiply(matmul_plan *plan) {
  int64_t tiles = choose_tiles(plan);
  int64_t area = plan->tile_rows * plan->tile_columns;
  /* The setting belongs to the whole process, so it is put back. */
  int blas_threads = openblas_get_num_threads();
  openblas_set_num_threads(1);
  cpu_parallel(multiply_tiles, plan, tiles, area * (plan->k / MULTIPLY_ADDS_PER_COST + 1),
               dtype_is_half(plan->args->out->dtype) ? (size_t)area * sizeof(float) : 0);
  openblas_set_num_threads(blas_threads);
}

void cpu_matmul(const matmul_args *args) {
  const gt_shape *shape = &args->out->shape;
  int64_t last = shape->ndim - 1;
  matmul_plan plan = {.args = args,
                      .compute = dtype_compute(args->a->dtype),
                      .m = shape->dims[last - 1],
                      .n = shape->dims[last],
                      .k = args->a->shape.dims[last],
                      .batches = shape_span(shape, 0, last - 1)};
  if (shape_count(shape) == 0)
    return;
  if (max64(plan.m, max64(plan.n, plan.k)) > INT_MAX) {
    fail_alone("matmul: [%" PRId64 ", %" PRId64 "] times [%" PRId64 ", %" PRId64
               "] has a size above %d, the most that BLAS takes. Multiply it in parts",
               plan.m, plan.k, plan.k, plan.n, INT_MAX);
    return;
  }
  if (plan.k == 0 ||
      (prepare(&plan.a, args->a, plan.compute) && prepare(&plan.b, args->b, plan.compute)))
    multiply(&plan);
  storage_release(plan.a.copy);
  storage_release(plan.b.copy);
}

void cpu_weight_gradient(const weight_gradient_args *args) {
  array transposed = array_transpose(args->dy, 0, 1);
  cpu_matmul(&(matmul_args){
      .out = args->weight, .a = &transposed, .b = args->x, .accumulate = args->accumulate});
  if (args->bias && !settings.no_kernels) {
    array sums = array_matrix(args->bias, 0);
    cpu_reduce(&(reduce_args){.function = REDUCE_SUM, .out = &sums, .in = args->dy});
  }
}
