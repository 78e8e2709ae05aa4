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
  gt_evaluate(c->result);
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

void bench_dispatch(void) {
  const double f32_tolerance = 1e-5;
  const char *const kinds[] = {"local", "global"};
  const gt_layout layouts[] = {GT_LOCAL(bench.device), split_rows()};
  binary_call sums[2];
  binary_call products[2];
  double add_ms[2];
  double matmul_ms[2];
  for (int i = 0; i < 2; i++) {
    gt_tensor a = gt_randn(GT_SHAPE(8, 8), GT_F32, layouts[i]);
    gt_tensor b = gt_randn(GT_SHAPE(8, 8), GT_F32, layouts[i]);
    sums[i] = (binary_call){gt_add, a, b};
    products[i] = (binary_call){gt_matmul, a, b};
  }
  rivals_ms(call, (void *[]){&sums[0], &sums[1]}, 2, 2000, add_ms);
  rivals_ms(call, (void *[]){&products[0], &products[1]}, 2, 2000, matmul_ms);
  for (int i = 0; i < 2; i++) {
    gt_tensor both = gt_stack((gt_tensor[]){sums[i].a, sums[i].b}, 2, 0);
    check("the sum", sums[i].result, gt_sum(both, GT_DIMS(0), false), f32_tolerance);
    check("the matrix product", products[i].result, plain_product(sums[i].a, sums[i].b),
          f32_tolerance);
    report("dispatch", "'tensors': '%s', 'add_us': %.5g, 'matmul_us': %.5g", kinds[i],
           add_ms[i] * 1e3, matmul_ms[i] * 1e3);
  }
}
