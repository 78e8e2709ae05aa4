#include "engine/lineage.h"

#include "comm/world.h"

static bool has_lineage(gt_placement placement) {
  return !placement->local && world.size > 1;
}

static size_t planned_and_compared(const op *definition) {
  return definition->compared_bytes < definition->planned_bytes ? definition->compared_bytes
                                                                : definition->planned_bytes;
}

uint64_t lineage_of_plan(const op_call *call, const op_plan *plan) {
  if (!has_lineage(plan->placement))
    return 0;
  uint64_t hash =
      hash_bytes(hash_text(0, call->op->name), call->attributes, planned_and_compared(call->op));
  for (int o = 0; o < plan->output_count; o++)
    hash = hash_shape(hash_mix(hash, plan->out_dtype[o]), &plan->out_shape[o]);
  return hash | 1;
}

void lineage_of_outputs(const op_call *call, const op_plan *plan, tensor *const *inputs,
                        tensor *const *outputs) {
  const op *definition = call->op;
  uint64_t hash = plan->lineage;
  for (size_t at = definition->planned_bytes; at + sizeof hash <= definition->compared_bytes;
       at += sizeof hash) {
    uint64_t word = 0;
    memcpy(&word, (const char *)call->attributes + at, sizeof word);
    hash = hash_mix(hash, word);
  }
  for (int i = 0; i < definition->inputs; i++)
    if (inputs[i])
      hash = hash_mix(hash, inputs[i]->value.lineage);
  for (int o = 0; o < plan->output_count; o++)
    if (outputs[o])
      outputs[o]->value.lineage += hash + (uint64_t)o;
}

void lineage_restart(global *value, uint64_t origin) {
  value->lineage = has_lineage(value->layout.placement) ? origin : 0;
}
