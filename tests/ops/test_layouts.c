/* Every case in the table, on every layout. */
#include "tests/engine/job.h"
#include "tests/ops/law.h"

#include <string.h>

enum { MOST_RANKS_IN_FULL = 4 };

static problem p;

/* Ranks that share a GPU take milliseconds for each collective, so they run only a sample. */
static bool collectives_are_slow(void) {
  return test_device == GT_CUDA && gt_world_size() > 1;
}

static void check_cases(void (*check)(const op_case *, tally *), const char *what) {
  tally counts = {0};
  for (const op_case *c = cases; c < cases + case_count; c++) {
    test_seed(case_seed(c));
    if (case_is_chosen(c))
      check(c, &counts);
  }
  tally_report(&counts, what);
}

static void check_every_layout(const op_case *c, tally *counts) {
  variant v = PLAIN;
  for (v.sizes = USUAL; v.sizes <= TWO_ROWS; v.sizes++)
    if (problem_make(&p, c, v))
      law_check_every_layout(&p, counts);
}

static void every_layout_gives_the_one_rank_result(void **state) {
  if (collectives_are_slow() || gt_world_size() > MOST_RANKS_IN_FULL)
    skip();
  check_cases(check_every_layout, "every layout");
}

static void check_variants(const op_case *c, tally *counts) {
  gt_placement all = gt_placement_all(test_device);
  if (collectives_are_slow()) {
    if (problem_draw(&p, c, USUAL))
      law_check_sample(&p, all, 1, counts);
    if (problem_draw(&p, c, (size_set)test_between(TWO_ROWS, NO_K)))
      law_check_sample(&p, all, 1, counts);
    return;
  }
  for (size_set sizes = USUAL; sizes < SIZE_SETS; sizes++)
    for (int round = 0; round < (sizes == USUAL ? 6 : 2) && problem_draw(&p, c, sizes); round++)
      law_check_sample(&p, all, 3, counts);
}

static void other_sizes_dtypes_and_autocast_do_too(void **state) {
  if (gt_world_size() > MOST_RANKS_IN_FULL)
    skip();
  check_cases(check_variants, "sizes, dtypes and autocast");
}

static void check_meshes(const op_case *c, tally *counts) {
  int rounds = gt_world_size() == MOST_RANKS_IN_FULL ? 12 : gt_world_size() > 2 ? 6 : 3;
  for (int round = 0; round < rounds; round++) {
    size_set sizes = round % 3 == 2 ? (size_set)test_between(TWO_ROWS, NO_K) : USUAL;
    if (round % 3 ? problem_draw(&p, c, sizes) : problem_make(&p, c, PLAIN))
      law_check_sample(&p, placement_from_seed(test_device, test_random()), 3, counts);
  }
}

static void other_meshes_and_placements_do_too(void **state) {
  if (collectives_are_slow())
    skip();
  check_cases(check_meshes, "meshes and placements");
}

/* The limits that docs/global-tensors.md states. In the first two cases, masked or unlikely terms
 * are skipped on some layouts and multiplied by zero on others. In the others, one product hands a
 * partial sum to the next. */
static bool is_past_the_limits(const op_case *c) {
  return strstr(c->text, "GT_CAUSAL") || case_calls(c, "linear_cross_entropy") ||
         strstr(c->text, "gt_linear(gt_linear") || case_calls(c, "bilinear");
}

static bool is_matrix_product(const op_case *c) {
  const char *kin[] = {"einsum", "tensordot", "addmm",       "addbmm",
                       "cdist",  "conv2d",    "convolution", "grouped_mm"};
  for (int i = 0; i < COUNT_OF(kin); i++)
    if (case_calls(c, kin[i]))
      return true;
  return strstr(c->text, "gt_matmul") || strstr(c->text, "gt_linear");
}

static void check_specials(const op_case *c, tally *counts) {
  gt_placement all = gt_placement_all(test_device);
  for (int round = 0; round < 8 && !is_past_the_limits(c); round++) {
    if (!(round % 2 ? problem_draw(&p, c, USUAL) : problem_make(&p, c, PLAIN)))
      continue;
    /* Rounding decides the sign of what an infinite weight makes of a centred value of 0. */
    problem_add_specials(&p, case_calls(c, "batch_norm") ? 1 : p.count,
                         (int)test_between(0, 1 << 20));
    p.never_partial = is_matrix_product(c);
    law_check_sample(&p, round < 6 ? all : placement_from_seed(test_device, test_random()), 3,
                     counts);
  }
}

static void infinities_and_nans_do_too(void **state) {
  if (collectives_are_slow() || gt_world_size() == 1 || gt_world_size() > MOST_RANKS_IN_FULL)
    skip();
  check_cases(check_specials, "infinities and NaNs");
}

/* Local tensors have random numbers of their own, and no layout to be given. */
static void check_local(const op_case *c, tally *counts) {
  const char *others[] = {"to_global",       "box_gradient",  "dropout",
                          "feature_dropout", "alpha_dropout", "rrelu"};
  for (int i = 0; i < COUNT_OF(others); i++)
    if (case_calls(c, others[i]) || strstr(c->text, ".dropout") || case_is_random(c))
      return;
  for (size_set sizes = USUAL; sizes < SIZE_SETS; sizes++)
    if (problem_draw(&p, c, sizes))
      law_check_sample(&p, gt_placement_local(test_device), 1, counts);
}

static void local_tensors_do_too(void **state) {
  if (gt_world_size() > 1)
    skip();
  check_cases(check_local, "local tensors");
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(every_layout_gives_the_one_rank_result),
      cmocka_unit_test(other_sizes_dtypes_and_autocast_do_too),
      cmocka_unit_test(other_meshes_and_placements_do_too),
      cmocka_unit_test(infinities_and_nans_do_too),
      cmocka_unit_test(local_tensors_do_too),
  };
  return job_main(argc, argv, tests, COUNT_OF(tests));
}
