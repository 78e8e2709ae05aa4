/* Every case in the table gives the same bits from meta operands as from local ones. */
#include "tests/engine/job.h"
#include "tests/ops/trial.h"

#include <string.h>

static problem p;

/* The operands with these bits are meta. Gives the error, which is empty if there was none. */
static label run_case(unsigned meta, gt_placement where, uint64_t seed, host_tensor *results) {
  const gt_scope scope = gt_scope_begin();
  gt_tensor in[MOST_OPERANDS] = {0};
  gt_tensor made[MOST_RESULTS] = {0};
  for (int i = 0; i < p.count; i++) {
    in[i] = host_place(&p.operands[i], GT_LOCAL(GT_CPU), false);
    in[i] = meta >> i & 1U ? gt_to_meta(in[i]) : in[i];
  }
  gt_manual_seed(1);
  made[0] = p.source->run(p.source->id, in, made + 1);
  memset(results, 0, MOST_RESULTS * sizeof *results);
  for (int r = 0; r < MOST_RESULTS && !gt_error() && !gt_is_null(made[r]); r++)
    host_read(&results[r], gt_distribute(made[r], layout_from_seed(made[r], where, seed)));
  label error = {""};
  label_append(&error, "%s", gt_error() ? gt_error() : "");
  gt_clear_error();
  gt_scope_end(scope);
  return error;
}

static void meta_operands_change_no_bit(void **state) {
  static host_tensor expected[MOST_RESULTS], found[MOST_RESULTS];
  for (const op_case *c = cases; c < cases + case_count; c++) {
    test_seed(case_seed(c));
    variant single = PLAIN;
    single.first = single.rest = GT_F32;
    if (!case_is_chosen(c) || !(problem_make(&p, c, single) || problem_make(&p, c, PLAIN)))
      continue;
    gt_placement where = placement_from_seed(test_device, test_random());
    const uint64_t seed = test_random();
    const label refusal = run_case(0, where, seed, expected);
    for (unsigned round = 0; !*refusal.text && round < 3; round++) {
      const label error = run_case((unsigned[]){~0U, 1, ~1U}[round], where, seed, found);
      job_case("%s, round %u: %s", c->text, round, error.text);
      const bool is_refused = strstr(error.text, "cannot update running statistics");
      for (int r = 0; !is_refused && r < MOST_RESULTS; r++) {
        CHECK(found[r].dtype == expected[r].dtype &&
              shape_equal(&found[r].shape, &expected[r].shape));
        CHECK(!memcmp((const char *)found[r].values, (const char *)expected[r].values,
                      sizeof found[r].values));
      }
    }
  }
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {JOB_TEST(meta_operands_change_no_bit)};
  return job_main(argc, argv, tests, COUNT_OF(tests));
}
