/* Saving the random state, and going back to it. */
#include "tests/engine/job.h"

static gt_tensor draw(gt_layout layout) {
  return gt_rand(GT_SHAPE(5), GT_F64, layout);
}

static void the_same_draws_come_again(void **state) {
  gt_manual_seed(7 + (uint64_t)gt_rank());
  for (int turn = 0; turn < 2; turn++) {
    const gt_rng_state saved = gt_get_rng_state();
    CHECK_EQUAL(saved.awaits_seed, turn == 0);
    gt_tensor global = draw(ALL(GT_B));
    gt_tensor local = draw(HERE);
    gt_manual_seed(99);
    CHECK(gt_set_rng_state(saved));
    CHECK_SAME(draw(HERE), local, 0);
    CHECK_SAME(draw(ALL(GT_S(0))), global, 0);
  }
}

static void a_rank_may_go_back_alone(void **state) {
  gt_tensor first = draw(ALL(GT_B));
  if (gt_rank() == 0) {
    const gt_rng_state saved = gt_get_rng_state();
    gt_manual_seed(3);
    draw(HERE);
    CHECK(gt_set_rng_state(saved));
  }
  gt_tensor second = draw(ALL(GT_B));
  gt_manual_seed(0);
  CHECK_SAME(draw(ALL(GT_B)), first, 0);
  CHECK_SAME(draw(ALL(GT_B)), second, 0);
}

static void one_state_leaves_each_rank_its_own_local_draws(void **state) {
  gt_manual_seed(5);
  draw(HERE);
  gt_tensor second = draw(HERE);
  CHECK(gt_set_rng_state((gt_rng_state){.local_seed = 5, .local_draws = 1}));
  CHECK_SAME(draw(HERE), second, 0);
}

static gt_tensor step_that_saves(void *saved) {
  *(gt_rng_state *)saved = gt_get_rng_state();
  return GT_NONE;
}

static void a_captured_step_cannot_save_it(void **state) {
  gt_rng_state saved;
  gt_graph *graph = gt_graph_create(step_that_saves, &saved);
  CHECK_RAISES(gt_graph_run(graph), "*gt_get_rng_state*");
  gt_graph_destroy(graph);
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {
      JOB_TEST(the_same_draws_come_again),
      JOB_TEST(a_rank_may_go_back_alone),
      JOB_TEST(one_state_leaves_each_rank_its_own_local_draws),
      JOB_TEST(a_captured_step_cannot_save_it),
  };
  return job_main(argc, argv, tests, COUNT_OF(tests));
}
