/* What a layer of 128 experts sends and holds, for one of 64 ranks that a dry run or a rehearsal
 * plays. The sizes are those of Qwen3-30B-A3B, and smaller where the kernels run. */
#include "gestalt.h"
#include "tests/support/testing.h"

#include <stdlib.h>

enum { RANKS = 64, EXPERTS = 128, CHOSEN = 8 };
static int64_t tokens = 4096, width = 2048, hidden = 768;

static gt_tensor leaf(gt_shape shape, gt_dtype dtype, gt_layout layout) {
  const gt_tensor t = gt_ones(shape, dtype, layout);
  gt_set_requires_grad(t, true);
  return t;
}

static void run_layer(gt_tensor gate_up, gt_tensor down, gt_layout rows) {
  const gt_scope scope = gt_scope_begin();
  const gt_tensor x = leaf(GT_SHAPE(RANKS, tokens, width), GT_BF16, rows);
  const gt_tensor weights = leaf(GT_SHAPE(RANKS, tokens, CHOSEN), GT_F32, rows);
  const gt_tensor choices = gt_zeros(gt_shape_of(weights), GT_I64, rows);
  gt_autocast_begin(test_device, GT_BF16);
  const gt_tensor y = gt_mixture_of_experts(x, choices, weights, gate_up, down, NULL);
  gt_autocast_end();
  gt_backward_with(y, GT_OPTIONS(gt_backward_options, .gradient = gt_detach(x)));
  gt_scope_end(scope);
}

static void a_layer_sends_each_chosen_row_four_times(void **state) {
  const gt_layout split = GT_ON(gt_placement_all(test_device), GT_S(0));
  const gt_tensor gate_up = leaf(GT_SHAPE(EXPERTS, 2 * hidden, width), GT_F32, split);
  const gt_tensor down = leaf(GT_SHAPE(EXPERTS, width, hidden), GT_F32, split);
  gt_collective_reset();
  run_layer(gate_up, down, split);
  const int64_t four_trips = 4 * CHOSEN * tokens * width * 2;
  assert_in_range(gt_collective_bytes(GT_ANY_COLLECTIVE), four_trips * (RANKS - 1) / RANKS,
                  four_trips * 11 / 10);
  assert_int_equal(gt_collective_bytes(GT_ALL_TO_ALL), gt_collective_bytes(GT_ANY_COLLECTIVE));
}

static int64_t bytes_here(gt_tensor t) {
  const gt_shape part = gt_shape_of(gt_to_local(t));
  int64_t bytes = sizeof(float);
  for (int d = 0; d < part.ndim; d++)
    bytes *= part.dims[d];
  return bytes;
}

static void zero_3_leaves_a_rank_its_share_of_the_experts(void **state) {
  const gt_placement mesh = gt_placement_create(test_device, GT_SHAPE(4, RANKS / 4), NULL);
  gt_model *model = gt_model_create(mesh);
  const gt_initializer one = {1};
  const gt_tensor experts[] = {
      gt_model_parameter(model, GT_SHAPE(EXPERTS, 2 * hidden, width), one, "gate_up"),
      gt_model_parameter(model, GT_SHAPE(EXPERTS, width, hidden), one, "down")};
  gt_model_place(model, "*", GT_ON(mesh, GT_B, GT_S(0)));
  gt_model_shard_with(model, "*",
                      GT_OPTIONS(gt_sharding_options, .level = 3, .axes = GT_DIMS(0, 1)));
  gt_model_initialize(model);
  gt_optimizer *optimizer = gt_adamw(experts, 2, NULL);
  gt_collective_reset();
  run_layer(experts[0], experts[1], GT_ON(mesh, GT_S(0), GT_S(0)));
  const int64_t share = EXPERTS * width * hidden * (int64_t)sizeof(float) / RANKS;
  assert_true(gt_collective_count(GT_ALL_TO_ALL) > 0);
  /* Both passes gather the bf16 shards, so the tape holds no gathered weight in between. */
  assert_int_equal(gt_collective_bytes(GT_ALL_GATHER), 2 * 3 * share / 2);
  for (int i = 0; i < 2; i++)
    assert_int_equal(bytes_here(gt_grad(experts[i])), (2 - i) * share);
  gt_optimizer_step(optimizer);
  for (int i = 0; i < 2; i++) {
    assert_int_equal(bytes_here(experts[i]), (2 - i) * share);
    assert_int_equal(bytes_here(gt_optimizer_state(optimizer, experts[i], "mean")),
                     (2 - i) * share);
  }
  gt_optimizer_destroy(optimizer);
  gt_model_destroy(model);
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_layer_sends_each_chosen_row_four_times),
      cmocka_unit_test(zero_3_leaves_a_rank_its_share_of_the_experts),
  };
  if (!test_choose_device(argc, argv))
    return EXIT_SKIPPED;
  if (getenv("GESTALT_REHEARSE"))
    tokens = width = hidden = 64;
  gt_init(&argc, &argv);
  const int failed = cmocka_run_group_tests(tests, NULL, NULL);
  gt_finalize();
  return failed != 0;
}
