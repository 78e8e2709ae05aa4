/* Random programs give the same results fused and unfused. */
#include "fusion/fusion.h"
#include "kernels/fused.h"
#include "tests/fusion/program.h"

static void compare_programs(bool smooth, int first_seed) {
  const int count = test_device == GT_CUDA ? 16 / gt_world_size() : 300 / gt_world_size();
  const int64_t launches = fused_kernels.launches;
  for (int seed = first_seed; seed < first_seed + count; seed++) {
    job_case("seed %d", seed);
    fusion.on = false;
    const readings expected = run_program((uint64_t)seed, smooth);
    fuse_everything();
    check_readings(run_program((uint64_t)seed, smooth), expected, smooth ? 2e-5 : 0);
  }
  CHECK(fused_kernels.launches > launches + count);
  CHECK_EQUAL(fused_kernels.failed, 0);
}

static void deterministic_programs_keep_every_bit(void **state) {
  gt_set_deterministic(true);
  compare_programs(false, 1000 * gt_world_size());
  gt_set_deterministic(false);
}

static void other_programs_agree_to_rounding(void **state) {
  compare_programs(true, 10000 * gt_world_size());
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {JOB_TEST(deterministic_programs_keep_every_bit),
                                     JOB_TEST(other_programs_agree_to_rounding)};
  return job_main(argc, argv, tests, COUNT_OF(tests));
}
