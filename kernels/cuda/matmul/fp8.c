/* Brings an FP8 product into the form that cuBLASLt takes: k is the dense dimension of both
 * factors, and the sides are padded with zeros to whole units. */
#include "kernels/cuda/matmul/product.h"

#include "kernels/cuda/matmul/quantize.h"
#include "runtime/allocator.h"
#include "runtime/cuda.h"
#include "runtime/device.h"

enum { FIRST_WITH_FP8 = 89, HOPPER = 90, FIRST_WITH_BLOCKS = 120900 };

bool cuda_has_fp8(bool by_blocks) {
  int architecture = gpu.architecture;
  if (!architecture && gpu_count() > 0) { /* a rank that has no part in the product asks too */
    int minor = 0;
    cudaDeviceGetAttribute(&architecture, cudaDevAttrComputeCapabilityMajor, gpu.index);
    cudaDeviceGetAttribute(&minor, cudaDevAttrComputeCapabilityMinor, gpu.index);
    architecture = architecture * 10 + minor;
  }
  return !architecture ||
         (by_blocks ? architecture == HOPPER && CUBLAS_VERSION >= FIRST_WITH_BLOCKS &&
                          cublasLtGetVersion() >= FIRST_WITH_BLOCKS
                    : architecture >= FIRST_WITH_FP8);
}

typedef struct factor {
  array view; /* [lines, k] */
  const float *scales;
  storage *padded, *bytes, *block_scales;
} factor;

static int64_t round_up(int64_t size, int64_t unit) {
  return ceil_div(size, unit) * unit;
}

static bool pad(factor *f, const gt_shape *shape) {
  const array given = f->view;
  const array across = array_transpose(&given, 0, 1);
  const bool is_whole = shape_equal(&given.shape, shape);
  if (is_whole && alignment_of((uintptr_t)given.data) == FULL_ALIGNMENT &&
      (array_is_dense(&given) || (given.dtype == GT_BF16 && array_is_dense(&across))))
    return true;
  f->padded = storage_create(GT_CUDA, (size_t)shape_count(shape) * gt_dtype_size(given.dtype));
  if (!f->padded)
    return false;
  f->view = array_dense(f->padded->data, given.dtype, GT_CUDA, shape);
  if (!is_whole)
    array_fill(&f->view, 0);
  array corner = f->view;
  corner.shape = given.shape;
  array_copy(&corner, &given);
  return true;
}

static bool prepare(factor *f, const gt_shape *shape, fp8_format format) {
  if (!pad(f, shape))
    return false;
  if (f->view.dtype == GT_U8)
    return true;
  f->bytes = storage_create(GT_CUDA, (size_t)shape_count(shape));
  f->block_scales = storage_create(GT_CUDA, (size_t)shape_count(shape) / FP8_BLOCK * sizeof(float));
  if (!f->bytes || !f->block_scales)
    return false;
  cuda_quantize_blocks(&f->view, format, f->bytes->data, f->block_scales->data);
  f->view = array_dense(f->bytes->data, GT_U8, GT_CUDA, shape);
  f->scales = f->block_scales->data;
  return true;
}

static void release(const factor *f) {
  storage_release(f->padded);
  storage_release(f->bytes);
  storage_release(f->block_scales);
}

static array as_batch(const array *matrix) {
  return array_expand(matrix, &GT_SHAPE(1, matrix->shape.dims[0], matrix->shape.dims[1]));
}

/* The sides of `out` are the padded ones. */
static void multiply(const fp8_matmul_args *args, const array *out, bool finishes) {
  const bool by_blocks = args->method.by_blocks;
  const int64_t *dims = out->shape.dims;
  const int64_t k = round_up(args->a->shape.dims[1], by_blocks ? FP8_BLOCK : FP8_SIDE_UNIT);
  factor a = {*args->a, args->a_scale};
  factor b = {array_transpose(args->b, 0, 1), args->b_scale};
  if (k == 0) {
    array_fill(out, 0);
  } else if (prepare(&a, &GT_SHAPE(dims[0], k), args->method.a_format) &&
             prepare(&b, &GT_SHAPE(dims[1], k), FP8_E4M3)) {
    const array right = array_transpose(&b.view, 0, 1);
    product_run(&(product){.out = as_batch(out),
                           .a = as_batch(&a.view),
                           .b = as_batch(&right),
                           .bias = finishes && args->bias ? *args->bias : (array){0},
                           .accumulate = finishes && args->accumulate,
                           .a_scales = a.scales,
                           .b_scales = b.scales,
                           .fp8 = args->method});
  }
  release(&a);
  release(&b);
}

void cuda_fp8_matmul(const fp8_matmul_args *args) {
  const array *out = args->out;
  const int64_t *dims = out->shape.dims;
  const gt_shape padded = GT_SHAPE(round_up(dims[0], args->method.by_blocks ? FP8_SIDE_UNIT : 1),
                                   round_up(dims[1], FP8_SIDE_UNIT));
  if (array_count(out) == 0)
    return;
  if (shape_equal(&padded, &out->shape) && array_count(args->a) > 0 &&
      alignment_of((uintptr_t)out->data) == FULL_ALIGNMENT &&
      !(args->accumulate && out->dtype != GT_F32)) {
    multiply(args, out, true);
    return;
  }
  storage *memory = storage_create(GT_CUDA, (size_t)shape_count(&padded) * sizeof(float));
  if (!memory)
    return;
  array sums = array_dense(memory->data, GT_F32, GT_CUDA, &padded);
  multiply(args, &sums, false);
  sums.shape = out->shape;
  const array addend = args->bias ? array_expand(args->bias, &out->shape) : *out;
  const bool adds = args->bias || args->accumulate;
  cuda_map(&(map_args){adds ? MAP_ADD : MAP_COPY, GT_F32, out, {{&sums}, {adds ? &addend : NULL}}});
  storage_release(memory);
}
