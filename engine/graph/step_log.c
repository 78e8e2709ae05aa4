#include "engine/graph/step_log.h"

#include "runtime/device.h"

static step_log *running;
static uint64_t runs;

void step_log_begin(step_log *log) {
  log->run = ++runs;
  log->first_serial = tensor_next_serial();
  running = log;
}

void step_log_end(void) {
  running = NULL;
}

void step_log_clear(step_log *log) {
  for (int i = 0; i < log->outside.count; i++) {
    outside_tensor *record = &log->outside.items[i];
    global_release(&record->cast_needed);
    global_release(&record->cast_after);
    tensor_release(record->gradient_after);
    tensor_release(record->tensor);
  }
  for (int i = 0; i < log->casts.count; i++)
    storage_release(log->casts.items[i]);
  LIST_CLEAR(log->outside);
  LIST_CLEAR(log->casts);
}

bool step_is_running(void) {
  return running != NULL;
}

bool step_allows(const char *call) {
  return !running || gt_fail("%s cannot be captured in a graph. Call it outside the step", call);
}

bool step_has_yet_to_use(const tensor *t) {
  return running && t->serial < running->first_serial && t->step.run != running->run;
}

static outside_tensor *record_of(tensor *t) {
  if (!running || t->serial >= running->first_serial)
    return NULL;
  if (t->step.run != running->run) {
    t->step.run = running->run;
    t->step.record = running->outside.count;
    LIST_PUSH(running->outside,
              ((outside_tensor){.tensor = tensor_retain(t), .lineage_before = t->value.lineage}));
  }
  return &running->outside.items[t->step.record];
}

/* A read counts as a launch, because NCCL needs every rank to capture the step, even a rank whose
 * shards are all empty and so launches no kernel. */
bool step_note_read(const char *caller, tensor *t) {
  if (!running)
    return true;
  if (t->value.local.device == GT_CPU || gpu_started())
    step_note_launch(caller, t->value.local.device);
  return !record_of(t) || tensor_fix_address(t);
}

void step_note_write(tensor *t) {
  outside_tensor *record = record_of(t);
  if (record)
    record->written = true;
}

void step_note_cast(tensor *parameter, bool reused) {
  outside_tensor *record = record_of(parameter);
  if (!record)
    return;
  if (reused && !record->cast_touched)
    record->cast_needed = global_share(&parameter->parameter.cast);
  if (!reused)
    LIST_PUSH(running->casts, storage_retain(parameter->parameter.cast.memory));
  record->cast_touched = true;
}

bool step_refuse_old_gradient(const char *caller, const tensor *leaf) {
  return gt_fail("%s: a graph's step cannot use the gradient that %s had before it. Drop gradients "
                 "within the step, with the optimiser or gt_zero_grad",
                 caller, global_text(&leaf->value).text);
}

bool step_note_gradient(const char *caller, tensor *leaf, bool used) {
  outside_tensor *record = record_of(leaf);
  if (!record || record->gradient_touched)
    return true;
  record->gradient_touched = true;
  record->gradient_must_be_absent = used;
  return !used || !leaf->autograd.gradient || step_refuse_old_gradient(caller, leaf);
}

void step_note_launch(const char *name, gt_device device) {
  if (running && device == GT_CUDA)
    running->uses_gpu = true;
  else if (running && !running->host_op)
    running->host_op = name;
}
