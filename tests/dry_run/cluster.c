/* How long the links of a simulated cluster take. */
#include "comm/cluster.h"

#include "comm/group.h"
#include "tests/support/testing.h"

#include <math.h>

enum { MOST = 64 };

/* Each of `size` ranks, which lie `step` apart, has a piece of 1 GB. */
static void assert_seconds(gt_collective kind, int size, int step, double expected) {
  int ranks[MOST];
  int64_t counts[MOST];
  for (int i = 0; i < size; i++) {
    ranks[i] = i * step;
    counts[i] = 250000000;
  }
  group members = {.size = size, .ranks = ranks};
  const collective c = {kind, &members, GT_F32, NULL, NULL, counts[0], counts, counts};
  assert_true(fabs(cluster_seconds(&c, 1) - 30e-6 - expected) < 1e-9);
}

static void the_slowest_link_decides(void **state) {
  assert_true(cluster_read("the cluster", "h100"));
  assert_seconds(GT_ALL_GATHER, 8, 1, 7.0 / 350);
  assert_seconds(GT_ALL_REDUCE, 8, 1, 2 * 7.0 / 8 / 350);
  assert_seconds(GT_REDUCE_SCATTER, 64, 1, 63.0 / 350);
  assert_seconds(GT_REDUCE_SCATTER, 32, 8, 31.0 / 47);
  assert_seconds(GT_ALL_GATHER, 4, 4, 3.0 / (2 * 47));
  assert_seconds(GT_ALL_TO_ALL, 16, 1, 8.0 / 47);
}

static void kernels_leave_sms_while_collectives_last(void **state) {
  assert_int_equal(sharing_take(132, 1), 132);
  sharing_add(BACKGROUND, 16, 1.5);
  sharing_add(FOREGROUND, 16, 9);
  assert_int_equal(sharing_take(132, 1), 100);
  sharing_end(FOREGROUND);
  assert_int_equal(sharing_take(132, 1), 116);
  assert_int_equal(sharing_take(132, 1), 132);
  sharing_add(BACKGROUND, 16, 0.1);
  assert_int_equal(sharing_take(132, 1), 132);
  sharing_add(BACKGROUND, 16, 1);
  assert_int_equal(sharing_take(10, 1), 10);
  sharing_add(BACKGROUND, 16, 2);
  assert_int_equal(sharing_take(10, 1), 5);
}

int main(int argc, char **argv) {
  if (!test_choose_device(argc, argv))
    return EXIT_SKIPPED;
  const struct CMUnitTest tests[] = {cmocka_unit_test(the_slowest_link_decides),
                                     cmocka_unit_test(kernels_leave_sms_while_collectives_last)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
