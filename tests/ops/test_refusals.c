/* Bad arguments are refused with a message that says why, alike on every rank and layout. */
#include "tests/engine/job.h"
#include "tests/ops/trial.h"

#include <string.h>

enum { LAYOUTS_TRIED = 4 };

static void every_refusal_has_its_message(void **state) {
  static problem p;
  static outcome got;
  int failures = 0;
  for (const op_case *c = refusals; c < refusals + refusal_count; c++) {
    assert_true(problem_make(&p, c, PLAIN));
    size_t before = gt_memory_in_use(test_device);
    bool refused = true;
    for (int i = 0; i < LAYOUTS_TRIED && refused && case_is_chosen(c); i++) {
      setting s = setting_draw(&p, gt_placement_all(test_device));
      trial_run(&p, &s, &got);
      refused = strstr(got.error.text, c->message);
      if (!refused)
        trial_print(&p, &s, *got.error.text ? got.error.text : "it was accepted");
    }
    failures += !refused;
    if (test_device == GT_CPU)
      assert_int_equal(gt_memory_in_use(test_device), before);
  }
  gt_report("%d refusals", refusal_count);
  assert_int_equal(failures, 0);
}

/* A kernel finds these, so with several ranks they end the job. A GPU reports them at a read. */
static void an_index_out_of_range_is_reported(void **state) {
  if (gt_world_size() > 1)
    skip();
  const double indices[] = {-1, 3, 0x1p40};
  for (int i = 0; i < COUNT_OF(indices); i++) {
    gt_tensor x = gt_ones(GT_SHAPE(3, 3), GT_F32, ALL(GT_S(0)));
    gt_tensor vector = gt_full(GT_SHAPE(3), indices[i], GT_I64, ALL(GT_B));
    gt_tensor matrix = gt_expand(vector, GT_SHAPE(3, 3));
    job_case("index %g", indices[i]);
    CHECK_RAISES((gt_embedding(x, vector), gt_synchronize()), "index*3");
    CHECK_RAISES((gt_index_select(x, 1, vector), gt_synchronize()), "index*3");
    CHECK_RAISES((gt_gather(x, 0, matrix), gt_synchronize()), "index*3");
    CHECK_RAISES((gt_scatter_add(x, 0, matrix, x), gt_synchronize()), "index*3");
    CHECK_RAISES((gt_cross_entropy(x, vector, NULL), gt_synchronize()), "label*3");
    CHECK_RAISES((gt_linear_cross_entropy(x, x, vector, NULL), gt_synchronize()), "label*3");
  }
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(every_refusal_has_its_message),
      JOB_TEST(an_index_out_of_range_is_reported),
  };
  return job_main(argc, argv, tests, COUNT_OF(tests));
}
