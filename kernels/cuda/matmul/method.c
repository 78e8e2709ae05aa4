/* The calls to cuBLASLt, and the kernels that do what an epilogue leaves undone. */
#include "kernels/cuda/matmul/product.h"

#include "kernels/cuda/common/side_stream.h"
#include "runtime/allocator.h"
#include "runtime/cuda.h"
#include "runtime/device.h"
#include "runtime/error.h"

enum {
  MOST_WORKSPACE_BYTES = 32 << 20,
  FUSED_ACTIVATION = CUBLASLT_EPILOGUE_RELU | CUBLASLT_EPILOGUE_GELU,
};

#define SET_OPERATION(described, name, value)                                                      \
  cublasLtMatmulDescSetAttribute(&(described)->operation, CUBLASLT_MATMUL_DESC_##name, &(value),   \
                                 sizeof(value))
#define SET_LAYOUT(layout, name, value)                                                            \
  cublasLtMatrixLayoutSetAttribute(layout, CUBLASLT_MATRIX_LAYOUT_##name, &(value), sizeof(value))
#define SET_PREFERENCE(preference, name, value)                                                    \
  cublasLtMatmulPreferenceSetAttribute(preference, CUBLASLT_MATMUL_PREF_##name, &(value),          \
                                       sizeof(value))

static cublasLtHandle_t handle;

static void stop_library(void) {
  cublasLtDestroy(handle);
  handle = NULL;
}

static bool start_library(void) {
  if (handle)
    return true;
  if (!side_stream_start())
    return false;
  cublasLtHandle_t created = NULL;
  cublasStatus_t status = cublasLtCreate(&created);
  if (status != CUBLAS_STATUS_SUCCESS) {
    memory_trim(GT_CUDA); /* it may have lacked memory that is only cached */
    status = cublasLtCreate(&created);
  }
  if (status != CUBLAS_STATUS_SUCCESS)
    return fail_alone("cuBLASLt could not start: %s", cublasLtGetStatusString(status));
  handle = created;
  at_shutdown(stop_library);
  return true;
}

static cudaDataType data_type(gt_dtype dtype) {
  if (dtype == GT_U8)
    return CUDA_R_8F_E4M3;
  if (dtype_is_half(dtype))
    return dtype == GT_F16 ? CUDA_R_16F : CUDA_R_16BF;
  return dtype == GT_F32 ? CUDA_R_32F : CUDA_R_64F;
}

/* Describes the transpose of a [rows, columns] matrix. */
static bool describe_matrix(cublasLtMatrixLayout_t matrix, cudaDataType type, int64_t batch,
                            int64_t rows, int64_t columns, const factor_layout *layout) {
  const int32_t count = (int32_t)batch;
  return !cublasLtMatrixLayoutInit(matrix, type, (uint64_t)(layout->transposed ? rows : columns),
                                   (uint64_t)(layout->transposed ? columns : rows),
                                   layout->leading) &&
         !SET_LAYOUT(matrix, BATCH_COUNT, count) &&
         !SET_LAYOUT(matrix, STRIDED_BATCH_OFFSET, layout->batch_stride);
}

/* A forward product may keep fewer bits of its running sums, but a gradient's does not. */
static bool describe_fp8(const product_key *key, description *described) {
  const int8_t quickly = (int8_t)!key->a_is_e5m2;
#if CUBLAS_VERSION >= 120900
  const int32_t mode = CUBLASLT_MATMUL_MATRIX_SCALE_VEC128_32F;
  if (key->by_blocks)
    return !SET_OPERATION(described, A_SCALE_MODE, mode) &&
           !SET_OPERATION(described, B_SCALE_MODE, mode);
#endif
  return !SET_OPERATION(described, FAST_ACCUM, quickly);
}

bool describe(const product_key *key, description *described) {
  const gt_dtype scale = dtype_compute(key->out_dtype);
  const cudaDataType b_type = data_type(key->factor_dtype);
  const cudaDataType a_type = key->a_is_e5m2 ? CUDA_R_8F_E5M2 : b_type;
  const cublasComputeType_t f32 = key->tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F;
  const int32_t first = key->b.transposed ? CUBLAS_OP_T : CUBLAS_OP_N;
  const int32_t second = key->a.transposed ? CUBLAS_OP_T : CUBLAS_OP_N;
  const int32_t multiprocessors = (int32_t)key->multiprocessors;
  const factor_layout out = {.leading = key->n,
                             .batch_stride = key->batch > 1 ? key->m * key->n : 0};
  return start_library() &&
         !cublasLtMatmulDescInit(&described->operation, scale == GT_F64 ? CUBLAS_COMPUTE_64F : f32,
                                 data_type(scale)) &&
         !SET_OPERATION(described, TRANSA, first) && !SET_OPERATION(described, TRANSB, second) &&
         !SET_OPERATION(described, SM_COUNT_TARGET, multiprocessors) &&
         (key->factor_dtype != GT_U8 || describe_fp8(key, described)) &&
         describe_matrix(&described->first, b_type, key->batch, key->k, key->n, &key->b) &&
         describe_matrix(&described->second, a_type, key->batch, key->m, key->k, &key->a) &&
         describe_matrix(&described->out, data_type(key->out_dtype), key->batch, key->m, key->n,
                         &out);
}

static bool set_epilogue(description *described, const product *job, cublasLtEpilogue_t epilogue) {
  const bool writes_aux = (epilogue & CUBLASLT_EPILOGUE_GELU_AUX) == CUBLASLT_EPILOGUE_GELU_AUX;
  const void *bias = epilogue & CUBLASLT_EPILOGUE_BIAS ? job->bias.data : NULL;
  const void *vector = epilogue == CUBLASLT_EPILOGUE_BGRADB ? job->bias_gradient.data : bias;
  const void *aux = writes_aux ? job->pre_activation.data : NULL;
  const int64_t aux_leading = writes_aux ? job->out.shape.dims[COLUMNS] : 0;
  if (job->a.dtype == GT_U8 && (SET_OPERATION(described, A_SCALE_POINTER, job->b_scales) ||
                                SET_OPERATION(described, B_SCALE_POINTER, job->a_scales)))
    return false;
  return !SET_OPERATION(described, EPILOGUE, epilogue) &&
         !SET_OPERATION(described, BIAS_POINTER, vector) &&
         !SET_OPERATION(described, EPILOGUE_AUX_POINTER, aux) &&
         !SET_OPERATION(described, EPILOGUE_AUX_LD, aux_leading);
}

static bool prefer(const product_key *key, cublasLtMatmulPreference_t preference) {
  const uint64_t workspace_bytes = MOST_WORKSPACE_BYTES;
  /* The other schemes add the parts of a split sum in the output's dtype. */
  const uint32_t reductions = dtype_is_half(key->out_dtype) || key->deterministic
                                  ? CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE
                                  : CUBLASLT_REDUCTION_SCHEME_MASK;
  return !cublasLtMatmulPreferenceInit(preference) &&
         !SET_PREFERENCE(preference, MAX_WORKSPACE_BYTES, workspace_bytes) &&
         !SET_PREFERENCE(preference, REDUCTION_SCHEME_MASK, reductions) &&
         !SET_PREFERENCE(preference, MIN_ALIGNMENT_A_BYTES, key->b.alignment) &&
         !SET_PREFERENCE(preference, MIN_ALIGNMENT_B_BYTES, key->a.alignment) &&
         !SET_PREFERENCE(preference, MIN_ALIGNMENT_C_BYTES, key->out_alignment) &&
         !SET_PREFERENCE(preference, MIN_ALIGNMENT_D_BYTES, key->out_alignment);
}

int suggest_methods(const product_key *key, description *described, const product *job,
                    cublasLtEpilogue_t epilogue, method *methods, int most) {
  cublasLtMatmulPreferenceOpaque_t preference;
  cublasLtMatmulHeuristicResult_t results[MOST_METHODS];
  int found = 0;
  if (!set_epilogue(described, job, epilogue) || !prefer(key, &preference) ||
      cublasLtMatmulAlgoGetHeuristic(handle, &described->operation, &described->first,
                                     &described->second, &described->out, &described->out,
                                     &preference, most, results, &found))
    return 0;
  int usable = 0;
  for (int i = 0; i < found; i++)
    if (results[i].state == CUBLAS_STATUS_SUCCESS)
      methods[usable++] = (method){results[i].algo, results[i].workspaceSize, epilogue};
  return usable;
}

const array *product_target(const product *job, cublasLtEpilogue_t epilogue) {
  const bool activates_later = !(epilogue & FUSED_ACTIVATION);
  return job->pre_activation.data && activates_later && !job->backward ? &job->pre_activation
                                                                       : &job->out;
}

void product_finish(const product *job, cublasLtEpilogue_t epilogue) {
  const array *target = product_target(job, epilogue);
  const gt_dtype compute = dtype_compute(target->dtype);
  if (job->bias.data && !(epilogue & CUBLASLT_EPILOGUE_BIAS)) {
    const array bias = array_expand(&job->bias, &target->shape);
    cuda_map(&(map_args){MAP_ADD, compute, target, {{target}, {&bias}}});
  }
  if (job->backward)
    cuda_map(&(map_args){
        map_slope(job->activation), compute, target, {{target}, {&job->pre_activation}}});
  else if (target != &job->out || (job->activation != MAP_COPY && !(epilogue & FUSED_ACTIVATION)))
    cuda_map(&(map_args){job->activation, compute, &job->out, {{target}}});
}

void sum_bias_gradient(const product *job) {
  const array sums = array_dense(job->bias_gradient.data, job->bias_gradient.dtype, GT_CUDA,
                                 &GT_SHAPE(1, 1, job->a.shape.dims[ROWS]));
  const array dy = array_transpose(&job->a, ROWS, COLUMNS);
  cuda_reduce(&(reduce_args){.function = REDUCE_SUM, .out = &sums, .in = &dy});
}

/* The compute stream waits for the sum before anything else can be given its workspace. */
static void sum_on_side_stream(const product *job) {
  side_stream_enter();
  sum_bias_gradient(job);
  side_stream_leave();
  side_stream_join();
}

static cublasStatus_t call_library(const method *way, description *described, const product *job,
                                   void *workspace) {
  static const float f32[] = {0, 1};
  static const double f64[] = {0, 1};
  const bool is_f64 = job->out.dtype == GT_F64;
  const void *alpha = is_f64 ? (const void *)&f64[1] : &f32[1];
  const void *beta = is_f64 ? (const void *)&f64[job->accumulate] : &f32[job->accumulate];
  void *target = product_target(job, way->epilogue)->data;
  if (!set_epilogue(described, job, way->epilogue))
    return CUBLAS_STATUS_INVALID_VALUE;
  return cublasLtMatmul(handle, &described->operation, alpha, job->b.data, &described->first,
                        job->a.data, &described->second, beta, target, &described->out, target,
                        &described->out, &way->algorithm, workspace, way->workspace_bytes,
                        gpu.stream);
}

cublasStatus_t method_run(const method *way, description *described, const product *job,
                          void *workspace) {
  if (way->own.clusters)
    return own_method_run(&way->own, job) ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_NOT_SUPPORTED;
  const bool sums = job->bias_gradient.data && way->epilogue != CUBLASLT_EPILOGUE_BGRADB;
  if (sums && way->concurrent)
    side_stream_fork();
  const cublasStatus_t status = call_library(way, described, job, workspace);
  if (sums && way->concurrent)
    sum_on_side_stream(job);
  else if (sums)
    sum_bias_gradient(job);
  if (status == CUBLAS_STATUS_SUCCESS)
    product_finish(job, way->epilogue);
  return status;
}
