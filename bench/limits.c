/* What the device can do at best, and what one op costs at least. */
#include "bench/bench.h"

typedef struct binary_call {
  gt_tensor (*op)(gt_tensor a, gt_tensor b);
  gt_tensor a, b, result;
} binary_call;

static void call(void *context) {
  binary_call *c = context;
  gt_release(c->result);
  c->result = c->op(c->a, c->b);
}

static void copy(void *context) {
  const gt_tensor *pair = context;
  gt_write(pair[1], NULL, pair[0]);
}

/* A product in f32 that uses no matrix kernel. It holds every term, so `a` has few rows. */
static gt_tensor plain_product(gt_tensor a, gt_tensor b) {
  gt_tensor terms = gt_mul(gt_unsqueeze(gt_cast(a, GT_F32), -1), gt_cast(b, GT_F32));
  return gt_sum(terms, GT_DIMS(1), false);
}

static void copy_row(void) {
  const int64_t count = bench.small ? 1 << 12 : 1 << 30;
  gt_scope scope = gt_scope_begin();
  gt_tensor pair[2] = {random_rows(GT_SHAPE(count)), random_rows(GT_SHAPE(count))};
  double ms = step_ms(copy, pair, 20);
  if (gt_item(gt_any(gt_ne(pair[0], pair[1]), GT_ALL_DIMS, false)) != 0)
    gt_fail("bench: the copy differs from its source");
  report("copy", "'tb_per_s': %.5g", 4 * (double)count / ms / 1e9);
  gt_scope_end(scope);
}

void bench_limits(void) {
  copy_row();
  const int64_t size = bench.small ? 64 : 8192;
  const gt_shape square = GT_SHAPE(size, size);
  binary_call product = {gt_matmul, random_rows(square)};
  product.b = gt_randn(square, GT_BF16, broadcast());
  double ms = step_ms(call, &product, 20);
  check("the matrix product", gt_slice(product.result, 0, -2, size, 1),
        plain_product(gt_slice(product.a, 0, -2, size, 1), product.b), BF16_TOLERANCE);
  report("gemm_bf16", "'tflops': %.5g", 2 * (double)(size * size * size) / ms / 1e9);
}

static void dispatch_row(const char *kind, gt_layout layout) {
  const double f32_tolerance = 1e-5;
  gt_tensor a = gt_randn(GT_SHAPE(8, 8), GT_F32, layout);
  gt_tensor b = gt_randn(GT_SHAPE(8, 8), GT_F32, layout);
  binary_call sum = {gt_add, a, b};
  binary_call product = {gt_matmul, a, b};
  double add_ms = step_ms(call, &sum, 2000);
  double matmul_ms = step_ms(call, &product, 2000);
  check("the sum", sum.result, gt_sum(gt_stack((gt_tensor[]){a, b}, 2, 0), GT_DIMS(0), false),
        f32_tolerance);
  check("the matrix product", product.result, plain_product(a, b), f32_tolerance);
  report("dispatch", "'tensors': '%s', 'add_us': %.5g, 'matmul_us': %.5g", kind, add_ms * 1e3,
         matmul_ms * 1e3);
}

void bench_dispatch(void) {
  dispatch_row("local", GT_LOCAL(bench.device));
  dispatch_row("global", split_rows());
}
