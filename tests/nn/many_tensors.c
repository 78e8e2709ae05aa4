/* Work that must not grow with the square of the number of tensors, counted and not timed. */
#include "nn/model.h"
#include "tests/engine/job.h"

#include <dlfcn.h>
#include <fnmatch.h>
#include <stdio.h>

enum { LAYERS = 1000 };

static int64_t names_tried;

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): libc's are reserved
int fnmatch(const char *pattern, const char *name, int flags) {
  int (*real)(const char *, const char *, int) = dlsym(RTLD_NEXT, "fnmatch");
  names_tried++;
  return real(pattern, name, flags);
}

static gt_model *deep_model(void) {
  gt_model *model = gt_model_create(gt_placement_all(test_device));
  for (int i = 0; i < LAYERS; i++)
    gt_model_layer_norm(model, 2, "blocks.%d", i);
  return model;
}

static void a_pattern_tries_only_the_names_that_begin_as_it_does(void **state) {
  gt_model *model = deep_model();
  names_tried = 0;
  for (int i = 0; i < LAYERS; i += 2) {
    char pattern[32];
    snprintf(pattern, sizeof pattern, "blocks.%d.[b]*", i);
    gt_model_place(model, pattern, ALL(GT_S(0)));
    snprintf(pattern, sizeof pattern, "blocks.%d.weight", i);
    gt_model_shard(model, pattern, 0, GT_SHARD_STATE);
  }
  CHECK_EQUAL(names_tried, LAYERS);
  for (int i = 0; i < 2 * LAYERS; i++)
    CHECK_EQUAL(gt_layout_of(gt_model_parameters(model)[i]).sbp[0], i % 4 == 1 ? GT_S(0) : GT_B);
  gt_model_destroy(model);
}

static void one_parameters_state_is_found_without_the_others(void **state) {
  gt_model *model = deep_model();
  gt_model_initialize(model);
  const gt_tensor *parameters = gt_model_parameters(model);
  gt_optimizer *adamw = gt_adamw(parameters + 1, 2 * LAYERS - 1, NULL);
  const uint64_t before = tensor_next_serial();
  CHECK_VALUES(gt_optimizer_state(adamw, parameters[LAYERS], "mean"), 0, 0);
  CHECK(tensor_next_serial() - before < 10);
  CHECK(gt_is_null(gt_optimizer_state(adamw, parameters[0], "mean")));
  gt_optimizer_destroy(adamw);
  gt_model_destroy(model);
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {
      JOB_TEST(a_pattern_tries_only_the_names_that_begin_as_it_does),
      JOB_TEST(one_parameters_state_is_found_without_the_others),
  };
  return job_main(argc, argv, tests, COUNT_OF(tests));
}
