#include "tests/engine/job.h"

#include "comm/world.h"
#include "comm/world_collectives.h"
#include "runtime/shape.h"

#include <fnmatch.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { MOST_RANKS = 16, MOST_MESSAGES = 10 };

static int failures;
static label current_case;
static gt_scope scope;
static size_t memory_before;

void job_case(const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(current_case.text, sizeof current_case.text, format, arguments);
  va_end(arguments);
}

bool check_at(const char *file, int line, bool holds, const char *format, ...) {
  if (holds || ++failures > MOST_MESSAGES)
    return holds;
  char text[2048];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(text, sizeof text, format, arguments);
  va_end(arguments);
  fprintf(stderr, "%s:%d: rank %d: %s (%s) %s\n", file, line, world.rank, text, current_case.text,
          gt_error() ? gt_error() : "");
  return false;
}

bool check_equal_at(const char *file, int line, double actual, double expected, double tolerance) {
  return check_at(file, line, actual == expected || fabs(actual - expected) <= tolerance,
                  "got %.17g, not %.17g", actual, expected);
}

bool check_error_at(const char *file, int line, bool failed, const char *pattern) {
  char anywhere[512];
  snprintf(anywhere, sizeof anywhere, "*%s*", pattern);
  bool holds = check_at(file, line, failed && gt_error() && !fnmatch(anywhere, gt_error(), 0),
                        "expected a failure that says \"%s\"", pattern);
  gt_clear_error();
  return holds;
}

int job_setup(void **state) {
  failures = 0;
  current_case.text[0] = 0;
  memory_before = gt_memory_in_use(GT_CPU);
  scope = gt_scope_begin();
  test_seed(1);
  gt_manual_seed(0);
  gt_collective_reset();
  return 0;
}

int job_teardown(void **state) {
  int all[MOST_RANKS];
  gt_scope_end(scope);
  gt_synchronize();
  CHECK(!gt_error());
  gt_clear_error();
  CHECK_EQUAL(gt_memory_in_use(GT_CPU), memory_before);
  world_all_gather(&failures, all, sizeof failures);
  for (int rank = 0; rank < world.size; rank++)
    if (all[rank])
      return -1;
  return 0;
}

int job_main(int argc, char **argv, const struct CMUnitTest *tests, int count) {
  if (!test_choose_device(argc, argv))
    return EXIT_SKIPPED;
  gt_init(&argc, &argv);
  if (world.size > MOST_RANKS || (world.rank > 0 && !freopen("/dev/null", "w", stdout)))
    return 1;
  gt_set_error_mode(GT_ERRORS_RETURN);
  const char *filter = getenv("GESTALT_TEST_FILTER"); /* such as "uneven*" */
  if (filter)
    cmocka_set_test_filter(filter);
  int failed = _cmocka_run_group_tests(argv[0], tests, (size_t)count, NULL, NULL);
  gt_set_error_mode(GT_ERRORS_END_JOB);
  gt_finalize();
  return failed != 0;
}
