/* Evicted cuDNN plans are freed, though not while a graph needs them. They take too long to build
 * for a test to fill their caches, so it shrinks those, and counts descriptors by standing in for
 * the two calls. */
#include "runtime/cache.h"
#include "tests/engine/job.h"

#include <cudnn.h>
#include <dlfcn.h>

enum { ROUNDS = 3, CHANNELS = 8 };

static int descriptors;

#define REAL(function) ((__typeof__(function) *)dlsym(RTLD_NEXT, #function))

cudnnStatus_t cudnnBackendCreateDescriptor(cudnnBackendDescriptorType_t descriptorType,
                                           cudnnBackendDescriptor_t *descriptor) {
  descriptors++;
  return REAL(cudnnBackendCreateDescriptor)(descriptorType, descriptor);
}

cudnnStatus_t cudnnBackendDestroyDescriptor(cudnnBackendDescriptor_t descriptor) {
  descriptors--;
  return REAL(cudnnBackendDestroyDescriptor)(descriptor);
}

/* Of ones, so it gives the number of channels. */
static gt_tensor convolve(void *side) {
  const int64_t n = *(const int64_t *)side;
  gt_tensor x = gt_ones(GT_SHAPE(1, CHANNELS, n, n), GT_BF16, HERE);
  gt_tensor weight = gt_ones(GT_SHAPE(CHANNELS, CHANNELS, 1, 1), GT_BF16, HERE);
  return gt_min(gt_conv2d(x, weight, GT_NONE, NULL), GT_ALL_DIMS, false);
}

static gt_tensor attend(void *length) {
  gt_tensor x = gt_full(GT_SHAPE(1, *(const int64_t *)length, 1, 64), CHANNELS, GT_BF16, HERE);
  gt_tensor out =
      gt_attention(x, x, x, GT_OPTIONS(gt_attention_options, .backend = GT_ATTENTION_CUDNN));
  return gt_min(out, GT_ALL_DIMS, false);
}

/* In each round a graph is captured, loses its plan to another shape, and is replayed. */
static void check_rounds(gt_step_function step) {
  int64_t captured_size = 16;
  int64_t other_size = 32;
  int after_first = 0;
  caches_limit(1);
  for (int round = 0; round < ROUNDS; round++) {
    gt_graph *graph = gt_graph_create(step, &captured_size);
    for (int run = 0; run < 2; run++)
      CHECK_VALUES(gt_graph_run(graph), CHANNELS);
    const int with_one_plan = descriptors;
    CHECK_VALUES(step(&other_size), CHANNELS);
    CHECK(descriptors > with_one_plan);
    CHECK_VALUES(gt_graph_run(graph), CHANNELS);
    gt_graph_destroy(graph);
    after_first = round == 0 ? with_one_plan : after_first;
    CHECK_EQUAL(with_one_plan, after_first);
  }
  CHECK_VALUES(step(&captured_size), CHANNELS);
  CHECK_EQUAL(descriptors, after_first);
}

static void of_convolutions(void **state) {
  check_rounds(convolve);
}

static void of_attention(void **state) {
  const size_t oldest_that_serves = 91600;
  if (cudnnGetVersion() < oldest_that_serves)
    skip();
  check_rounds(attend);
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {JOB_TEST(of_convolutions), JOB_TEST(of_attention)};
  return job_main(argc, argv, tests, COUNT_OF(tests));
}
