#include "fusion/maximum.h"

#include "kernels/kernels.h"

static bool has_room(const fused_args *program) {
  return program->instruction_count < FUSED_MOST_INSTRUCTIONS &&
         program->access_count < FUSED_MOST_ACCESSES;
}

static void measure(fused_args *program, fused_instruction store, storage *result) {
  result->maximum = storage_create(result->device, sizeof(float));
  if (!result->maximum)
    return;
  const array maximum = array_dense(result->maximum->data, GT_F32, result->device, &GT_SHAPE(1));
  array_fill(&maximum, 0);
  store.kind = FUSED_MAXIMUM;
  store.slot = (int16_t)program->access_count++;
  program->accesses[store.slot] = (fused_access){maximum.data};
  program->instructions[program->instruction_count++] = store;
}

bool run_fused_measuring(fused_plan *plan) {
  fused_args *program = &plan->program;
  for (int i = 0, count = program->instruction_count; i < count && has_room(program); i++) {
    const fused_instruction *what = &program->instructions[i];
    storage *result = what->kind == FUSED_STORE ? plan->accessed[what->slot] : NULL;
    if (result && result->recipe->is_measured && what->dtype == GT_BF16 && !result->maximum)
      measure(program, *what, result);
  }
  if (kernel_fused(plan->results[0]->device, program))
    return true;
  for (int i = 0; i < plan->count; i++)
    storage_forget_maximum(plan->results[i]);
  return false;
}
