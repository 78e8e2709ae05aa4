/* A matrix product in the form that cuBLASLt takes, and the ways of running it. */
#ifndef KERNELS_CUDA_MATMUL_PRODUCT_H
#define KERNELS_CUDA_MATMUL_PRODUCT_H

#include "kernels/fp8.h"

#include <assert.h>
#include <cublasLt.h>

GT_BEGIN_DECLS

enum { BATCH, ROWS, COLUMNS };
/* cuBLASLt takes sizes and leading dimensions in 64 bits, but most of its kernels use only 32. */
enum { LARGEST_SIDE = INT32_MAX };

/* matmul_args, with every matrix as [batch, rows, columns]. An absent array has no data. */
typedef struct product {
  array out, a, b, pre_activation;
  array bias;
  array bias_gradient; /* dense [m]: gets the sum of each row of a */
  map_function activation;
  bool accumulate, backward;
  const float *a_scales, *b_scales; /* this and the next are for factors in u8 */
  fp8_method fp8;
} product;

/* How a factor lies in memory. */
typedef struct factor_layout {
  int64_t leading; /* 0 if cuBLASLt cannot read it where it is */
  int64_t batch_stride;
  int32_t transposed; /* it is column-major */
  uint32_t alignment;
} factor_layout;

factor_layout factor_layout_of(const array *factor);

/* How one of our own kernels on Hopper divides a product. It does the whole epilogue. */
typedef struct own_tiling {
  int variant, cluster_rows, cluster_columns;
  int clusters; /* in the grid, which may be more than are resident at once */
  int64_t work; /* of the busiest block, to rank tilings by */
} own_tiling;

/* One way to run a product. What the epilogue leaves undone, other kernels do. */
typedef struct method {
  cublasLtMatmulAlgo_t algorithm;
  size_t workspace_bytes;
  cublasLtEpilogue_t epilogue;
  bool concurrent; /* the bias gradient is summed on another stream, beside the product */
  own_tiling own;  /* if it has clusters, cuBLASLt is not used */
} method;

/* What decides the method, and so the key of a plan. It has no padding. */
typedef struct product_key {
  int64_t batch, m, n, k;
  factor_layout a, b;
  gt_dtype factor_dtype, out_dtype;
  uint32_t out_alignment, bias_alignment;
  cublasLtEpilogue_t epilogue; /* the most that could be fused */
  epilogue_choice choice;
  map_function activation;
  bool accumulate, backward, tf32, deterministic;
  bool has_bias, has_bias_gradient, has_pre_activation, mixed_outputs;
  bool a_is_e5m2, by_blocks;
  uint16_t multiprocessors; /* that collectives leave to it, or 0 for all */
} product_key;
static_assert(offsetof(product_key, multiprocessors) + sizeof(uint16_t) == sizeof(product_key),
              "no padding");

/* cuBLASLt's description of a product. Its matrices are column-major, so it is asked for
 * out^T = b^T a^T. */
typedef struct description {
  cublasLtMatmulDescOpaque_t operation;
  cublasLtMatrixLayoutOpaque_t first, second, out;
} description;

/* The most alignment that any algorithm asks for, and what an epilogue's arrays must have. */
enum { FULL_ALIGNMENT = 16 };

static inline uint32_t alignment_of(uintptr_t bytes) {
  const uintptr_t capped = bytes | FULL_ALIGNMENT;
  return (uint32_t)(capped & -capped);
}

/* Both factors must have a layout, and every size is from 1 to LARGEST_SIDE. */
void product_run(const product *job);
/* Likewise, in a kernel of our own that needs no plan. */
bool product_is_small(const product *job);
void small_product_run(const product *job);

bool describe(const product_key *key, description *described);
/* Adds up to `most` of cuBLASLt's suggestions to `methods`, best first, and says how many. */
int suggest_methods(const product_key *key, description *described, const product *job,
                    cublasLtEpilogue_t epilogue, method *methods, int most);
/* The same for our own kernels. */
int suggest_own_methods(const product_key *key, const product *job, method *methods, int most);
bool own_method_run(const own_tiling *tiling, const product *job);
/* Gives cuBLASLt's status, having raised no error for it. `workspace` has the method's bytes. */
cublasStatus_t method_run(const method *way, description *described, const product *job,
                          void *workspace);
/* Where a product with this epilogue is written, and the steps that remain after it. */
const array *product_target(const product *job, cublasLtEpilogue_t epilogue);
void product_finish(const product *job, cublasLtEpilogue_t epilogue);
void sum_bias_gradient(const product *job);

enum { MOST_METHODS = 32 };
/* Whether timing has so far taken a small enough part of the program's time. */
bool timing_is_affordable(void);
/* The index of the fastest, or -1 if none ran or there was no room to time them. It may overwrite
 * what the product overwrites. */
int fastest_method(const method *methods, int count, description *described, const product *job);

GT_END_DECLS
#endif
