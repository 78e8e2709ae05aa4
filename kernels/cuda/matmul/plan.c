/* Chooses a method for each product and remembers it. A plan starts with cuBLASLt's first
 * suggestion, and times the others when a product that is large enough comes a second time. */
#include "kernels/cuda/matmul/product.h"

#include "runtime/allocator.h"
#include "runtime/cache.h"
#include "runtime/cuda.h"
#include "runtime/device.h"
#include "runtime/error.h"
#include "runtime/sharing.h"

enum {
  PLAN_CAPACITY = 1024,
  SUGGESTIONS = 8, /* that are timed for each epilogue */
  AUX_LEADING_UNIT = 8,
  ACTIVATIONS = CUBLASLT_EPILOGUE_RELU | CUBLASLT_EPILOGUE_GELU_AUX,
};

/* Below this many multiplications, every algorithm takes about as long as a launch. */
static const double FEWEST_TIMED_PRODUCTS = 1 << 26;
/* About what one SM of a recent GPU multiplies in a second, in 16 bits. */
static const double PRODUCTS_PER_SECOND = 2.5e12;

typedef struct plan {
  description described;
  method chosen;
  bool usable;
  bool awaits_timing;
} plan;

static bool is_fully_aligned(const array *a) {
  return alignment_of((uintptr_t)a->data) == FULL_ALIGNMENT;
}

/* ReLU's auxiliary output is a mask, so only GELU can also write its input. cuBLASLt's GELU is an
 * approximation, which only the rounding to 16 bits hides. */
static unsigned fusable_activation(const product *job) {
  if (!job->pre_activation.data && job->activation == MAP_RELU)
    return CUBLASLT_EPILOGUE_RELU;
  if (job->activation != MAP_GELU_TANH || !dtype_is_half(job->out.dtype))
    return 0;
  if (!job->pre_activation.data)
    return CUBLASLT_EPILOGUE_GELU;
  const bool fits = job->out.shape.dims[COLUMNS] % AUX_LEADING_UNIT == 0;
  return fits && is_fully_aligned(&job->pre_activation) ? CUBLASLT_EPILOGUE_GELU_AUX : 0;
}

static cublasLtEpilogue_t as_epilogue(unsigned steps) {
  return steps ? (cublasLtEpilogue_t)steps : CUBLASLT_EPILOGUE_DEFAULT;
}

static cublasLtEpilogue_t fullest_epilogue(const product *job) {
  if (matmul_epilogue == EPILOGUE_SEPARATE || job->backward || !is_fully_aligned(&job->bias) ||
      !is_fully_aligned(&job->bias_gradient))
    return CUBLASLT_EPILOGUE_DEFAULT;
  if (job->bias_gradient.data)
    return as_epilogue(job->bias_gradient.dtype == job->out.dtype ? CUBLASLT_EPILOGUE_BGRADB : 0);
  return as_epilogue((job->bias.data ? CUBLASLT_EPILOGUE_BIAS : 0) | fusable_activation(job));
}

/* The activation is given up first, and then the bias. */
static cublasLtEpilogue_t lesser_epilogue(cublasLtEpilogue_t epilogue) {
  return as_epilogue(epilogue & ACTIVATIONS ? epilogue & CUBLASLT_EPILOGUE_BIAS : 0);
}

/* cuBLASLt may split a sum by the number of SMs, so a deterministic product is never told it. */
static uint32_t multiprocessors_for(const product *job) {
  const double products = (double)array_count(&job->out) * (double)job->a.shape.dims[COLUMNS];
  const int all = gpu.multiprocessors;
  const int left = sharing_take(all, products / (PRODUCTS_PER_SECOND * all));
  return left == all || settings.deterministic || products < FEWEST_TIMED_PRODUCTS ? 0
                                                                                   : (uint32_t)left;
}

static product_key key_of(const product *job) {
  return (product_key){
      .batch = job->out.shape.dims[BATCH],
      .m = job->out.shape.dims[ROWS],
      .n = job->out.shape.dims[COLUMNS],
      .k = job->a.shape.dims[COLUMNS],
      .a = factor_layout_of(&job->a),
      .b = factor_layout_of(&job->b),
      .factor_dtype = job->a.dtype,
      .out_dtype = job->out.dtype,
      .out_alignment = alignment_of((uintptr_t)job->out.data | (uintptr_t)job->pre_activation.data),
      .epilogue = fullest_epilogue(job),
      .choice = matmul_epilogue,
      .accumulate = job->accumulate,
      .tf32 = settings.matmul_tf32 && job->a.dtype == GT_F32,
      .deterministic = settings.deterministic,
      .a_is_e5m2 = job->fp8.a_format == FP8_E5M2,
      .by_blocks = job->fp8.by_blocks,
      .activation = job->activation,
      .backward = job->backward,
      .bias_alignment = alignment_of((uintptr_t)job->bias.data),
      .has_bias = job->bias.data,
      .has_bias_gradient = job->bias_gradient.data,
      .has_pre_activation = job->pre_activation.data,
      .multiprocessors = (uint16_t)multiprocessors_for(job),
      .mixed_outputs = job->bias_gradient.data && job->bias_gradient.dtype != job->out.dtype};
}

/* Lists `each` methods for each epilogue that the key allows, the fullest first. */
static int list_methods(const product_key *key, plan *known, const product *job, int each,
                        method *methods) {
  const bool tries_own =
      key->choice == EPILOGUE_OWN || (key->choice == EPILOGUE_FASTER && each > 1);
  int count = tries_own ? suggest_own_methods(key, job, methods, each) : 0;
  if (count > 0 && key->choice == EPILOGUE_OWN)
    return count;
  for (cublasLtEpilogue_t epilogue = key->epilogue;; epilogue = lesser_epilogue(epilogue)) {
    const int first = count;
    count += suggest_methods(key, &known->described, job, epilogue, methods + count, each);
    if (epilogue == CUBLASLT_EPILOGUE_DEFAULT) {
      for (int i = first, last = count; job->bias_gradient.data && i < last; i++) {
        methods[count] = methods[i];
        methods[count++].concurrent = true;
      }
      return count;
    }
    if (count > 0 && (each == 1 || key->choice == EPILOGUE_FUSED))
      return count;
  }
}

static void start_plan(const product_key *key, plan *fresh, const product *job) {
  method methods[MOST_METHODS];
  if (!describe(key, &fresh->described) || list_methods(key, fresh, job, 1, methods) == 0)
    return;
  const double products = (double)key->batch * (double)key->m * (double)key->n * (double)key->k;
  fresh->usable = true;
  fresh->chosen = methods[0];
  fresh->awaits_timing = !key->deterministic && products >= FEWEST_TIMED_PRODUCTS;
}

static void time_plan(const product_key *key, plan *known, const product *job) {
  method methods[MOST_METHODS];
  const int count = list_methods(key, known, job, SUGGESTIONS, methods);
  const int fastest = count > 1 ? fastest_method(methods, count, &known->described, job) : -1;
  if (fastest >= 0)
    known->chosen = methods[fastest];
  known->awaits_timing = false;
}

void product_run(const product *job) {
  static cache plans = {PLAN_CAPACITY};
  const product_key key = key_of(job);
  plan *known = cache_find(&plans, &key, sizeof key);
  if (!known)
    known = cache_add(&plans, &key, sizeof key, sizeof *known);
  if (!known->usable)
    start_plan(&key, known, job);
  else if (known->awaits_timing && !settings.capturing && timing_is_affordable())
    time_plan(&key, known, job);
  storage *workspace = storage_create(GT_CUDA, known->chosen.workspace_bytes);
  if (!workspace)
    return;
  const cublasStatus_t status =
      known->usable ? method_run(&known->chosen, &known->described, job, workspace->data)
                    : CUBLAS_STATUS_NOT_SUPPORTED;
  storage_release(workspace);
  if (status != CUBLAS_STATUS_SUCCESS)
    fail_alone("cuBLASLt could not multiply %s by %s in %s: %s", shape_text(&job->a.shape).text,
               shape_text(&job->b.shape).text, gt_dtype_name(key.factor_dtype),
               cublasLtGetStatusString(status));
}
