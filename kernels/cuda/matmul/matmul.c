/* Brings a product of any strides into the form that cuBLASLt takes. */
#include "kernels/cuda/matmul/product.h"

#include "runtime/allocator.h"
#include "runtime/error.h"

static gt_shape batched_shape(const array *matrices) {
  const gt_shape *shape = &matrices->shape;
  return GT_SHAPE(shape_span(shape, 0, shape->ndim - 2), shape->dims[shape->ndim - 2],
                  shape->dims[shape->ndim - 1]);
}

static array batched_output(const array *out) {
  const gt_shape shape = batched_shape(out);
  return array_dense(out->data, out->dtype, GT_CUDA, &shape);
}

/* Sees a factor as [batch, rows, columns] with a layout, by way of a copy in `packed` if need be.
 */
static bool prepare_factor(const array *factor, array *view, storage **packed) {
  const gt_shape shape = batched_shape(factor);
  const bool reshaped = array_reshape(factor, &shape, view);
  if (array_count(factor) == 0 || (reshaped && factor_layout_of(view).leading))
    return true;
  const bool one_matrix = reshaped && view->stride[BATCH] == 0;
  const array source = one_matrix ? array_slice(view, BATCH, 0, 1, 1) : *factor;
  *packed = storage_create(GT_CUDA, array_bytes(&source));
  if (!*packed)
    return false;
  const array copy = array_dense((*packed)->data, source.dtype, GT_CUDA, &source.shape);
  array_copy(&copy, &source);
  *view = one_matrix ? array_expand(&copy, &shape) : batched_output(&copy);
  return true;
}

/* A batch that shares one b is a single taller product, if the rows of a are evenly spaced. */
static void fold_batch(product *job) {
  const int64_t *dims = job->a.shape.dims;
  const gt_shape tall = GT_SHAPE(1, dims[BATCH] * dims[ROWS], dims[COLUMNS]);
  array a;
  if (dims[BATCH] == 1 || job->b.stride[BATCH] != 0 || tall.dims[ROWS] > LARGEST_SIDE ||
      !array_reshape(&job->a, &tall, &a) || !factor_layout_of(&a).leading)
    return;
  job->a = a;
  job->b.shape.dims[BATCH] = 1;
  job->out.shape = GT_SHAPE(1, tall.dims[ROWS], job->b.shape.dims[COLUMNS]);
}

static void run_empty(const product *job) {
  if (array_count(&job->out) > 0 && !job->accumulate) {
    array_fill(product_target(job, CUBLASLT_EPILOGUE_DEFAULT), 0);
    product_finish(job, CUBLASLT_EPILOGUE_DEFAULT);
  }
  if (job->bias_gradient.data)
    sum_bias_gradient(job);
}

/* cuBLASLt would round the product to 16 bits before adding it, and so round twice. */
static void accumulate_from_f32(const product *job) {
  storage *memory = storage_create(GT_CUDA, (size_t)array_count(&job->out) * sizeof(float));
  if (!memory)
    return;
  product wide = *job;
  wide.out = array_dense(memory->data, GT_F32, GT_CUDA, &job->out.shape);
  wide.accumulate = false;
  product_run(&wide);
  cuda_map(&(map_args){MAP_ADD, GT_F32, &job->out, {{&job->out}, {&wide.out}}});
  storage_release(memory);
}

static void run_prepared(product *job) {
  if (array_count(&job->a) == 0 || array_count(&job->b) == 0) {
    run_empty(job);
    return;
  }
  fold_batch(job);
  if (product_is_small(job))
    small_product_run(job);
  else if (job->accumulate && dtype_is_half(job->out.dtype))
    accumulate_from_f32(job);
  else
    product_run(job);
}

static bool sides_fit(const array *factor) {
  const gt_shape shape = batched_shape(factor);
  return array_count(factor) == 0 ||
         max64(shape.dims[BATCH], max64(shape.dims[ROWS], shape.dims[COLUMNS])) <= LARGEST_SIDE ||
         fail_alone("a matrix product on a GPU takes at most %d rows, columns and matrices on each "
                    "rank, not %s. Multiply it in slices",
                    LARGEST_SIDE, shape_text(&factor->shape).text);
}

static void multiply(product *job, const array *a, const array *b) {
  storage *packed_a = NULL;
  storage *packed_b = NULL;
  if (sides_fit(a) && sides_fit(b) && prepare_factor(a, &job->a, &packed_a) &&
      prepare_factor(b, &job->b, &packed_b))
    run_prepared(job);
  storage_release(packed_a);
  storage_release(packed_b);
}

void cuda_matmul(const matmul_args *args) {
  product job = {.out = batched_output(args->out),
                 .activation = args->activation,
                 .accumulate = args->accumulate,
                 .backward = args->backward};
  if (args->bias)
    job.bias = *args->bias;
  if (args->pre_activation)
    job.pre_activation = batched_output(args->pre_activation);
  multiply(&job, args->a, args->b);
}

void cuda_weight_gradient(const weight_gradient_args *args) {
  product job = {.out = batched_output(args->weight), .accumulate = args->accumulate};
  if (args->bias && array_count(args->bias) > 0)
    job.bias_gradient = *args->bias;
  const array dy_transposed = array_transpose(args->dy, 0, 1);
  multiply(&job, &dy_transposed, args->x);
}
