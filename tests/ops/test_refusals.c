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

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(every_refusal_has_its_message)};
  return job_main(argc, argv, tests, COUNT_OF(tests));
}
