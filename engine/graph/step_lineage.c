/* The hashes are sums, since local tensors come between the global ones in the log, and ranks need
 * not use the same local tensors. Their lineage is 0, which adds nothing. */
#include "engine/graph/step_lineage.h"

#include "engine/lineage.h"

static tensor *gradient_left(const outside_tensor *record) {
  return record->gradient_touched ? record->tensor->autograd.gradient : NULL;
}

uint64_t step_input_lineage(const step_log *log, const random_streams *before, bool draws) {
  uint64_t sum = 0;
  for (int i = 0; i < log->outside.count; i++)
    sum += log->outside.items[i].lineage_before;
  if (!draws)
    return sum;
  return hash_mix(hash_mix(sum, before->stream[STREAM_GLOBAL].seed),
                  before->stream[STREAM_GLOBAL].draws);
}

uint64_t step_output_lineage(const step_log *log, const tensor *result) {
  uint64_t sum = result ? result->value.lineage : 0;
  for (int i = 0; i < log->outside.count; i++) {
    const outside_tensor *record = &log->outside.items[i];
    const tensor *gradient = gradient_left(record);
    sum += record->written ? record->tensor->value.lineage : 0;
    sum += gradient ? gradient->value.lineage : 0;
  }
  return sum;
}

void step_set_lineages(const step_log *log, tensor *result, uint64_t run) {
  if (result)
    lineage_restart(&result->value, run);
  for (int i = 0; i < log->outside.count; i++) {
    const outside_tensor *record = &log->outside.items[i];
    const uint64_t after = hash_mix(hash_mix(0, record->lineage_before), run);
    tensor *gradient = gradient_left(record);
    if (record->written)
      lineage_restart(&record->tensor->value, after);
    if (gradient)
      lineage_restart(&gradient->value, hash_mix(0, after));
  }
}
