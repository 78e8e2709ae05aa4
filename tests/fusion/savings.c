/* What fusion saves: kernels, memory and collectives. */
#include "fusion/fusion.h"
#include "kernels/fused.h"
#include "tests/fusion/program.h"

enum { ROWS = 256, WIDTH = 512, BYTES = ROWS * WIDTH * sizeof(float) };

static gt_tensor activation(void) {
  return gt_randn(GT_SHAPE(ROWS, WIDTH), GT_F32, HERE);
}

static int setup(void **state) {
  fused_kernels.wait = true;
  return job_setup(state);
}
#define SAVING_TEST(function) cmocka_unit_test_setup_teardown(function, setup, job_teardown)

typedef struct cost {
  int64_t launches;
  size_t bytes;
} cost;

static cost start_counting(void) {
  gt_synchronize();
  gt_memory_reset_peak(test_device);
  return (cost){fused_kernels.launches, gt_memory_in_use(test_device)};
}

static size_t whole_activations(size_t bytes) {
  return bytes / BYTES;
}

/* Since `before`: the generated kernels, and the activations' worth of memory at the peak. */
#define CHECK_COST(before, kernels, activations)                                                   \
  (CHECK_EQUAL(fused_kernels.launches - (before).launches, kernels),                               \
   CHECK_EQUAL(whole_activations(gt_memory_peak(test_device) - (before).bytes), activations))

static void rotary_embedding_is_one_kernel(void **state) {
  gt_tensor x = gt_transpose(gt_reshape(activation(), GT_SHAPE(ROWS, 8, 64)), 0, 1);
  gt_tensor angles = gt_rand(GT_SHAPE(ROWS, 64), GT_F32, HERE);
  const cost before = start_counting();
  gt_tensor halves[] = {gt_neg(gt_slice(x, 2, 32, 64, 1)), gt_slice(x, 2, 0, 32, 1)};
  CHECK(gt_evaluate(gt_add(gt_mul(x, angles), gt_mul(gt_concat(halves, 2, 2), angles))));
  CHECK_COST(before, 1, 1);
}

static void a_norm_written_by_hand_is_one_kernel(void **state) {
  gt_tensor x = activation();
  gt_tensor weight = gt_rand(GT_SHAPE(WIDTH), GT_F32, HERE);
  const cost before = start_counting();
  gt_tensor squares = gt_mean(gt_pow(x, gt_scalar(2)), GT_DIMS(1), true);
  gt_tensor y = gt_mul(gt_mul(x, gt_rsqrt(gt_add(squares, gt_scalar(1e-5)))), weight);
  CHECK(gt_evaluate(y));
  CHECK_COST(before, 1, 1);
  CHECK(gt_item(gt_max(gt_abs(gt_sub(y, gt_rms_norm(x, weight, NULL))), GT_ALL_DIMS, false)) <
        1e-5);
}

static void a_weighted_sum_of_a_few_rows_is_one_kernel(void **state) {
  for (int64_t terms = 2; terms <= 8; terms += 3) {
    gt_tensor rows = gt_randn(GT_SHAPE(ROWS, terms, WIDTH), terms % 2 ? GT_BF16 : GT_F32, HERE);
    gt_tensor weights = gt_rand(GT_SHAPE(ROWS, terms, 1), GT_F32, HERE);
    const cost before = start_counting();
    gt_tensor y = gt_sum(gt_mul(rows, weights), GT_DIMS(1), false);
    CHECK(gt_evaluate(y));
    CHECK_EQUAL(fused_kernels.launches - before.launches, 1);
    CHECK(gt_memory_peak(test_device) - before.bytes < (size_t)terms * BYTES);
    gt_tensor product = gt_matmul(gt_transpose(weights, 1, 2), gt_cast(rows, GT_F32));
    gt_tensor error = gt_abs(gt_sub(y, gt_squeeze(product, GT_DIMS(1))));
    CHECK(gt_item(gt_max(error, GT_ALL_DIMS, false)) < 1e-5);
  }
}

static void a_gated_layer_keeps_two_activations(void **state) {
  gt_tensor x = gt_randn(GT_SHAPE(ROWS, 4), GT_F32, HERE);
  gt_tensor wide = gt_parameter(gt_randn(GT_SHAPE(WIDTH, 4), GT_F32, HERE));
  gt_tensor narrow = gt_parameter(gt_randn(GT_SHAPE(4, WIDTH), GT_F32, HERE));
  for (int warm = 0; warm < 2; warm++) { /* a GPU's products first take a workspace */
    const cost before = start_counting();
    gt_scope scope = gt_scope_begin();
    gt_tensor gate = gt_silu(gt_linear(x, wide, GT_NONE));
    gt_tensor y = gt_linear(gt_mul(gate, gt_linear(x, wide, GT_NONE)), narrow, GT_NONE);
    CHECK(gt_evaluate(gt_scope_return(scope, y)) && gt_synchronize());
    if (warm)
      CHECK_EQUAL(whole_activations(gt_memory_in_use(test_device) - before.bytes), 2);
  }
}

static void the_gradients_of_a_split_share_a_buffer(void **state) {
  gt_tensor x = gt_parameter(activation());
  gt_tensor parts[4];
  CHECK(gt_split(x, 1, (int64_t[]){128, 128, 128, 128}, 4, parts));
  gt_tensor total =
      gt_sum(gt_add(gt_mul(parts[0], parts[1]), gt_mul(parts[2], parts[3])), GT_ALL_DIMS, false);
  const cost before = start_counting();
  CHECK(gt_backward(total));
  CHECK_COST(before, 1, 1);
}

static void consumers_share_one_boxing(void **state) {
  gt_tensor x = gt_randn(GT_SHAPE(8, 16), GT_F32, ALL(GT_S(0)));
  gt_tensor weight = gt_parameter(gt_randn(GT_SHAPE(64, 16), GT_F32, ALL(GT_S(0))));
  for (int i = 0; i < 3; i++)
    gt_linear(x, weight, GT_NONE);
  CHECK_EQUAL(gt_collective_count(GT_ANY_COLLECTIVE), gt_world_size() > 1);
  CHECK(gt_write(x, NULL, gt_zeros(GT_SHAPE(8, 16), GT_F32, ALL(GT_S(0)))));
  CHECK_VALUES(gt_max(gt_abs(gt_linear(x, weight, GT_NONE)), GT_ALL_DIMS, false), 0);
}

static void a_running_total_keeps_little(void **state) {
  const cost before = start_counting();
  gt_tensor total = gt_zeros(GT_SHAPE(ROWS, WIDTH), GT_F32, HERE);
  fused_kernels.wait = false;
  for (int i = 0; i < 100; i++) {
    gt_scope scope = gt_scope_begin();
    gt_tensor sum =
        gt_scope_return(scope, gt_add(total, gt_ones(GT_SHAPE(ROWS, WIDTH), GT_F32, HERE)));
    gt_release(total);
    total = sum;
  }
  CHECK_VALUES(gt_mean(total, GT_ALL_DIMS, false), 100);
  CHECK(gt_memory_peak(test_device) - before.bytes < 10 * BYTES);
}

static void an_op_on_borrowed_memory_runs_at_once(void **state) {
  float *values = calloc(ROWS * WIDTH, sizeof *values);
  gt_scope scope = gt_scope_begin();
  gt_tensor borrowed = gt_borrow(values, GT_SHAPE(ROWS, WIDTH), GT_F32, GT_CPU, NULL);
  gt_tensor result = gt_add(borrowed, gt_scalar(1));
  values[0] = 5;
  CHECK_VALUES(gt_max(result, GT_ALL_DIMS, false), 1);
  gt_scope_end(scope);
  free(values);
}

static void an_error_names_the_pending_op(void **state) {
  if (gt_world_size() > 1)
    return; /* running out of memory ends a job of several ranks */
  gt_tensor huge = gt_expand(gt_ones(GT_SHAPE(1), GT_F32, HERE), GT_SHAPE((int64_t)1 << 46));
  gt_tensor result = gt_tanh(gt_neg(huge));
  CHECK_REFUSED(gt_evaluate(result), "out of*memory");
  gt_release(result);
  result = gt_tanh(huge);
  CHECK_REFUSED(gt_evaluate(result), "tanh: out of*memory");
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {SAVING_TEST(rotary_embedding_is_one_kernel),
                                     SAVING_TEST(a_norm_written_by_hand_is_one_kernel),
                                     SAVING_TEST(a_weighted_sum_of_a_few_rows_is_one_kernel),
                                     SAVING_TEST(a_gated_layer_keeps_two_activations),
                                     SAVING_TEST(the_gradients_of_a_split_share_a_buffer),
                                     SAVING_TEST(consumers_share_one_boxing),
                                     SAVING_TEST(a_running_total_keeps_little),
                                     SAVING_TEST(an_op_on_borrowed_memory_runs_at_once),
                                     SAVING_TEST(an_error_names_the_pending_op)};
  return job_main(argc, argv, tests, COUNT_OF(tests));
}
