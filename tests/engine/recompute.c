/* The options of a recomputation. */
#include "kernels/flops.h"
#include "tests/engine/job.h"

static gt_tensor two_layers(const gt_tensor *in, void *context) {
  gt_tensor hidden = gt_linear(in[0], in[1], GT_NONE);
  gt_write(hidden, NULL, gt_mul(hidden, gt_scalar(2)));
  return gt_tanh(gt_matmul(gt_tanh(hidden), in[1]));
}

static void count_release(void *count) {
  ++*(int *)count;
}

static void kept_products_are_not_computed_again(void **state) {
  gt_tensor in[] = {gt_randn(GT_SHAPE(6, 4), GT_F32, ALL(GT_S(0))),
                    gt_parameter(gt_randn(GT_SHAPE(4, 4), GT_F32, ALL(GT_B)))};
  gt_tensor gradients[3];
  double work[3];
  int releases = 0;
  flops.on = true;
  for (int way = 0; way < 3; way++) {
    const double before = flops.total;
    const gt_recompute_options options = {sizeof options, &releases, count_release, way == 2};
    gt_tensor result = way ? gt_recompute_with(two_layers, in, 2, &options) : two_layers(in, NULL);
    CHECK_EQUAL(releases, way == 2);
    CHECK(gt_backward(gt_sum(result, GT_ALL_DIMS, false)));
    CHECK_EQUAL(releases, way);
    work[way] = flops.total - before;
    gradients[way] = gt_contiguous(gt_grad(in[1]));
    gt_zero_grad(in[1]);
    CHECK_SAME(gradients[way], gradients[0], 0);
  }
  flops.on = false;
  CHECK(work[1] > work[0] && work[2] == work[0]);
}

typedef enum other_use {
  NO_OTHER_USE,
  PART_READ,
  PASSED_ON,
  READ_ON_ONE_RANK,
  OTHER_USES
} other_use;

/* Both products are partial sums. An op reduces the first, and the program itself the second. */
static gt_tensor partial_layers(const gt_tensor *in, void *context) {
  const other_use use = *(const other_use *)context;
  gt_tensor first = gt_linear(in[0], in[1], GT_NONE);
  gt_tensor second = gt_linear(gt_mul(gt_tanh(first), in[0]), in[1], GT_NONE);
  gt_tensor sum = gt_tanh(gt_to_global(second, ALL(GT_S(0))));
  if (use == READ_ON_ONE_RANK && gt_rank() == 0)
    gt_to_local(gt_detach(second));
  if (use == PASSED_ON)
    return gt_mul(sum, gt_tanh(gt_neg(second)));
  if (use != PART_READ)
    return sum;
  gt_tensor of_parts = gt_sum(gt_tanh(gt_to_local(gt_detach(second))), GT_ALL_DIMS, false);
  return gt_mul(sum, gt_to_global(of_parts, ALL(GT_P)));
}

static int64_t reductions(void) {
  return gt_collective_count(GT_ALL_REDUCE) + gt_collective_count(GT_REDUCE_SCATTER);
}

static gt_tensor keeping_products(gt_function function, const gt_tensor *in, void *context) {
  return gt_recompute_with(
      function, in, 2, GT_OPTIONS(gt_recompute_options, .context = context, .keep_products = true));
}

static void a_kept_product_is_reduced_once(void **state) {
  gt_tensor in[] = {gt_randn(GT_SHAPE(6, 4), GT_F32, ALL(GT_S(1))),
                    gt_parameter(gt_randn(GT_SHAPE(4, 4), GT_F32, ALL(GT_S(1))))};
  for (other_use use = NO_OTHER_USE; use < OTHER_USES; use++) {
    gt_tensor gradients[2];
    int64_t counts[2];
    job_case("use %d", use);
    for (int recomputes = 0; recomputes < 2; recomputes++) {
      gt_collective_reset();
      gt_tensor result =
          recomputes ? keeping_products(partial_layers, in, &use) : partial_layers(in, &use);
      CHECK(gt_backward(gt_sum(result, GT_ALL_DIMS, false)));
      counts[recomputes] = reductions();
      gradients[recomputes] = gt_contiguous(gt_grad(in[1]));
      gt_zero_grad(in[1]);
    }
    CHECK_SAME(gradients[1], gradients[0], 0);
    CHECK_EQUAL(counts[1] - counts[0],
                gt_world_size() > 1 && (use == PART_READ || use == PASSED_ON));
  }
}

static gt_tensor scattered_layer(const gt_tensor *in, void *context) {
  return gt_tanh(gt_to_global(gt_linear(in[0], in[1], GT_NONE), ALL(GT_S(0))));
}

static void only_the_shard_of_a_scattered_product_is_kept(void **state) {
  enum { ROWS = 256, COLUMNS = 64 };
  gt_tensor in[] = {gt_randn(GT_SHAPE(ROWS, 4), GT_F32, ALL(GT_S(1))),
                    gt_parameter(gt_randn(GT_SHAPE(COLUMNS, 4), GT_F32, ALL(GT_S(1))))};
  CHECK(gt_evaluate(in[0]) && gt_evaluate(in[1]));
  const size_t before = gt_memory_in_use(test_device);
  CHECK(gt_evaluate(keeping_products(scattered_layer, in, NULL)));
  const size_t shard = sizeof(float[ROWS][COLUMNS]) / (size_t)gt_world_size();
  const size_t shards_held = (gt_memory_in_use(test_device) - before) / shard;
  CHECK_EQUAL(shards_held, 2); /* with the result's */
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {JOB_TEST(kept_products_are_not_computed_again),
                                     JOB_TEST(a_kept_product_is_reduced_once),
                                     JOB_TEST(only_the_shard_of_a_scattered_product_is_kept)};
  return job_main(argc, argv, tests, COUNT_OF(tests));
}
