#include "tests/support/testing.h"

#include "fusion/fusion.h"
#include "gestalt/error.h"
#include "runtime/allocator.h"
#include "runtime/device.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

gt_device test_device = GT_CPU;
static uint64_t state;

bool test_choose_device(int argc, char **argv) {
  if (argc > 1 && !strcmp(argv[1], "cuda"))
    test_device = GT_CUDA;
  if (argc > 2)
    cmocka_set_test_filter(argv[2]);
  memory_set_guards(true);
  /* Small tensors then take the paths that large ones do. Compiling for each would take too long.
   */
  if (test_device == GT_CPU)
    fusion.least_elements = fusion.least_logits = 0;
  if (test_device == GT_CPU || gpu_count() > 0)
    return true;
  puts("skipped: this test needs a GPU and a build with CUDA");
  return false;
}

bool kernel_tests_begin(int argc, char **argv) {
  if (!test_choose_device(argc, argv))
    return false;
  if (test_device == GT_CUDA)
    gpu_start();
  gt_set_error_mode(GT_ERRORS_RETURN);
  settings.cpu_threads = SEVERAL_THREADS;
  return true;
}

int kernel_tests_end(int failures) {
  devices_shutdown();
  return failures ? EXIT_FAILURE : EXIT_SUCCESS;
}

bool test_gpu_has_room(int gibibytes) {
  void *room = test_device == GT_CUDA ? device_allocate(GT_CUDA, (size_t)gibibytes << 30) : NULL;
  if (!room) {
    printf("skipped: this test needs %d GiB of free memory on a GPU\n", gibibytes);
    return false;
  }
  device_free(GT_CUDA, room);
  return true;
}

void test_seed(uint64_t seed) {
  state = seed;
}

/* SplitMix64. */
uint64_t test_random(void) {
  uint64_t z = state += 0x9E3779B97F4A7C15U;
  z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9U;
  z = (z ^ z >> 27) * 0x94D049BB133111EBU;
  return z ^ z >> 31;
}

int64_t test_between(int64_t low, int64_t high) {
  return low + (int64_t)(test_random() % (uint64_t)(high - low + 1));
}

double test_uniform(double low, double high) {
  return low + (high - low) * (double)(test_random() >> 11) * 0x1p-53;
}
