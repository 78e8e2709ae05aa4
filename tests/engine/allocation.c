/* Once an op is planned, it calls no malloc. This program counts the calls by standing in for it.
 */
#include "tests/engine/job.h"

#include <stdlib.h>

static _Thread_local long allocations;

#ifdef __SANITIZE_ADDRESS__
#define CAN_COUNT false
#else
#define CAN_COUNT true

// NOLINTBEGIN(bugprone-reserved-identifier,readability-inconsistent-declaration-parameter-name)
void *__libc_malloc(size_t bytes);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *old, size_t bytes);

void *malloc(size_t bytes) {
  allocations++;
  return __libc_malloc(bytes);
}

void *calloc(size_t count, size_t size) {
  allocations++;
  return __libc_calloc(count, size);
}

void *realloc(void *old, size_t bytes) {
  allocations++;
  return __libc_realloc(old, bytes);
}
// NOLINTEND(bugprone-reserved-identifier,readability-inconsistent-declaration-parameter-name)
#endif

static void planned_ops_allocate_nothing(void **state) {
  if (!CAN_COUNT)
    skip();
  const gt_layout layouts[] = {GT_LOCAL(GT_CPU), GT_ON(gt_placement_all(GT_CPU), GT_S(0))};
  for (int i = 0; i < COUNT_OF(layouts); i++) {
    gt_layout whole = gt_layout_broadcast(layouts[i].placement);
    gt_tensor x = gt_randn(GT_SHAPE(8, 8), GT_F32, layouts[i]);
    gt_tensor w = gt_parameter(gt_randn(GT_SHAPE(8, 8), GT_F32, whole));
    gt_optimizer *adamw = gt_adamw(&w, 1, GT_OPTIONS(gt_adamw_options, .max_grad_norm = 1));
    for (int step = 0; step < 5; step++) {
      long before = allocations;
      size_t reserved = gt_memory_reserved(GT_CPU);
      gt_scope scope = gt_scope_begin();
      gt_autocast_begin(GT_CPU, GT_BF16);
      gt_tensor y = gt_add(gt_matmul(gt_relu(gt_transpose(x, 0, 1)), w), x);
      gt_tensor loss = gt_mean(gt_layer_norm(y, GT_NONE, GT_NONE, NULL), GT_ALL_DIMS, false);
      gt_autocast_end();
      CHECK(gt_backward(loss) && gt_optimizer_step(adamw));
      gt_scope_end(scope);
      if (step == 0)
        CHECK(allocations > before);
      if (step > 2)
        CHECK(allocations == before && gt_memory_reserved(GT_CPU) == reserved);
    }
    gt_optimizer_destroy(adamw);
  }
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {JOB_TEST(planned_ops_allocate_nothing)};
  return job_main(argc, argv, tests, COUNT_OF(tests));
}
