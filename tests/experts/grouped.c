/* gt_grouped_mm as models use it. tests/ops/ takes it through every layout. */
#include "tests/engine/job.h"

enum { GROUPS = 3, ROWS = 24, SIDE = 8 };

static gt_tensor ends_on(gt_layout layout) {
  return gt_from_host((int32_t[]){5, 5, ROWS}, GT_SHAPE(GROUPS), GT_I32, layout);
}

static double largest_difference(gt_tensor a, gt_tensor b) {
  return gt_item(gt_max(gt_abs(gt_sub(a, b)), GT_ALL_DIMS, false));
}

/* The gradient has all the digits of f32, so it was never rounded to bf16 on its way. */
static void a_cast_and_transposed_parameter_gets_its_gradient_in_f32(void **state) {
  const gt_tensor x = gt_randn(GT_SHAPE(ROWS, SIDE), GT_BF16, ALL(GT_S(0)));
  const gt_tensor dy = gt_randn(GT_SHAPE(ROWS, 2 * SIDE), GT_BF16, ALL(GT_S(0)));
  const gt_tensor weights =
      gt_parameter(gt_randn(GT_SHAPE(GROUPS, 2 * SIDE, SIDE), GT_F32, ALL(GT_B)));
  const gt_tensor ends = ends_on(ALL(GT_B));
  const gt_tensor y = gt_grouped_mm(x, gt_transpose(gt_cast(weights, GT_BF16), 1, 2), ends);
  CHECK(gt_backward_with(y, GT_OPTIONS(gt_backward_options, .gradient = dy, .keep_graph = true)));
  CHECK(gt_backward_with(y, GT_OPTIONS(gt_backward_options, .gradient = dy)));
  const gt_tensor once =
      gt_grouped_mm(gt_transpose(gt_cast(dy, GT_F64), 0, 1), gt_cast(x, GT_F64), ends);
  CHECK_NEAR(largest_difference(gt_grad(weights), gt_add(once, once)), 0, 1e-4);
}

static void its_gradient_takes_the_room_of_the_cast(void **state) {
  enum { WIDE = 512, BYTES = GROUPS * WIDE * WIDE * sizeof(float) };
  const gt_tensor x = gt_parameter(gt_randn(GT_SHAPE(ROWS, WIDE), GT_F32, HERE));
  const gt_tensor weights = gt_parameter(gt_randn(GT_SHAPE(GROUPS, WIDE, WIDE), GT_F32, HERE));
  const size_t before = gt_memory_in_use(test_device);
  const gt_scope scope = gt_scope_begin();
  const gt_tensor y = gt_grouped_mm(gt_cast(x, GT_BF16),
                                    gt_transpose(gt_cast(weights, GT_BF16), 1, 2), ends_on(HERE));
  const gt_tensor loss = gt_scope_return(scope, gt_sum(y, GT_ALL_DIMS, false));
  gt_memory_reset_peak(test_device);
  CHECK(gt_backward(loss) && gt_evaluate(gt_grad(weights)));
  CHECK(gt_memory_peak(test_device) - before < BYTES + BYTES / 4);
}

/* Rows this many and long take their gradient through ops/indexing/row_sums.c. */
static void picked_rows_send_their_gradients_back(void **state) {
  const gt_tensor index = gt_randint(-100, 100, GT_SHAPE(1024, 4), GT_I64, ALL(GT_B));
  const gt_tensor dy =
      gt_cast(gt_randint(-2, 3, GT_SHAPE(1024, 4, 2, 128), GT_I32, ALL(GT_B)), GT_F32);
  gt_tensor gradients[2];
  for (int i = 0; i < 2; i++) {
    const gt_tensor table =
        gt_parameter(gt_zeros(GT_SHAPE(100, 2, 128), i ? GT_F16 : GT_F32, ALL(GT_B)));
    CHECK(gt_backward_with(gt_index(table, &index, 1),
                           GT_OPTIONS(gt_backward_options, .gradient = dy)));
    gradients[i] = gt_grad(table);
  }
  CHECK_EQUAL(largest_difference(gradients[0], gradients[1]), 0);
}

typedef struct stages {
  gt_tensor x, weights[2], ends[2];
} stages;

static gt_tensor run_stage(int stage, int micro_batch, gt_tensor input, void *context) {
  const stages *s = context;
  const gt_tensor x = stage ? input : gt_add(s->x, gt_integer(micro_batch));
  const gt_tensor y = gt_tanh(gt_grouped_mm(x, s->weights[stage], s->ends[stage]));
  return stage ? gt_mean(y, GT_ALL_DIMS, false) : y;
}

static void its_weights_gradient_can_wait_in_a_pipeline(void **state) {
  gt_placement placements[2];
  stages s;
  for (int i = 0; i < 2; i++) {
    placements[i] = gt_placement_create(test_device, GT_SHAPE(1), &(int){i % gt_world_size()});
    s.weights[i] =
        gt_parameter(gt_randn(GT_SHAPE(GROUPS, SIDE, SIDE), GT_F64, GT_ON(placements[i], GT_B)));
    s.ends[i] = ends_on(GT_ON(placements[i], GT_B));
  }
  s.x = gt_randn(GT_SHAPE(ROWS, SIDE), GT_F64, GT_ON(placements[0], GT_B));
  gt_tensor gradients[2][2];
  for (int waits = 0; waits < 2; waits++) {
    gt_pipeline_step(GT_OPTIONS(gt_pipeline_options, .forward = run_stage, .context = &s,
                                .stages = 2, .micro_batches = 4, .placements = placements,
                                .schedule = waits ? GT_SCHEDULE_ZERO_BUBBLE : GT_SCHEDULE_1F1B));
    for (int i = 0; i < 2; i++) {
      gradients[waits][i] = gt_grad(s.weights[i]);
      gt_zero_grad(s.weights[i]);
    }
  }
  for (int i = 0; i < 2; i++)
    CHECK_SAME(gradients[1][i], gradients[0][i], 1e-13);
}

static void bad_arguments_are_refused(void **state) {
  const gt_tensor x = gt_zeros(GT_SHAPE(ROWS - 1, SIDE), GT_F32, ALL(GT_B));
  const gt_tensor weights = gt_zeros(GT_SHAPE(GROUPS, SIDE, SIDE), GT_F32, ALL(GT_B));
  const gt_tensor ends = ends_on(ALL(GT_B));
  CHECK_NO_TENSOR(gt_grouped_mm(x, weights, GT_NONE), "*it takes the groups' ends*");
  CHECK_NO_TENSOR(gt_grouped_mm(weights, weights, ends), "*or else two batches*");
  CHECK_NO_TENSOR(gt_grouped_mm(x, weights, gt_cast(ends, GT_F32)), "*ends must be i32 or i64*");
  CHECK_NO_TENSOR(gt_grouped_mm(x, weights, gt_slice(ends, 0, 0, 2, 1)), "*3 and 2 must be equal*");
  if (gt_world_size() == 1) /* it ends a larger job */
    CHECK_RAISES((gt_grouped_mm(x, weights, ends), gt_synchronize()),
                 "*a group ends at 24, past the size of 23");
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {
      JOB_TEST(a_cast_and_transposed_parameter_gets_its_gradient_in_f32),
      JOB_TEST(its_gradient_takes_the_room_of_the_cast),
      JOB_TEST(picked_rows_send_their_gradients_back),
      JOB_TEST(its_weights_gradient_can_wait_in_a_pipeline), JOB_TEST(bad_arguments_are_refused)};
  return job_main(argc, argv, tests, COUNT_OF(tests));
}
