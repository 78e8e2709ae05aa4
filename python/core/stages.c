/* The Python functions that Gestalt runs as parts of a model: recomputed blocks, and stages. */
#include "python/core/glue.h"

typedef struct block {
  PyObject *first; /* borrowed, until it has been called */
  PyObject *again;
  int count;
} block;

static bool succeeded(const PyObject *result) {
  return result || gt_fail("a Python function raised an exception");
}

static gt_tensor run_block(const gt_tensor *inputs, void *context) {
  block *b = context;
  PyObject *first = b->first;
  b->first = NULL;
  PyObject *result = first ? PyObject_CallNoArgs(first)
                           : PyObject_CallFunction(b->again, "(N)", wrap_all(inputs, b->count));
  succeeded(result);
  Py_XDECREF(result);
  return GT_NONE;
}

static void release_block(void *context) {
  release_later(((block *)context)->again);
  free(context);
}

void glue_recompute_with(const gt_tensor *inputs, int count, PyObject *first, PyObject *again,
                         bool keep_products) {
  block *b = can_release() ? malloc(sizeof *b) : NULL;
  if (!b) {
    PyErr_NoMemory();
    return;
  }
  *b = (block){first, Py_NewRef(again), count};
  gt_recompute_with(run_block, inputs, count,
                    GT_OPTIONS(gt_recompute_options, .context = b, .release = release_block,
                               .keep_products = keep_products));
}

typedef struct stages {
  PyObject *forward;
  PyObject *outputs; /* the last tuple that it gave, which owns the handles */
} stages;

static bool run_stage(const gt_stage_call *call) {
  stages *s = call->context;
  Py_CLEAR(s->outputs);
  s->outputs = PyObject_CallFunction(s->forward, "iiN", call->stage, call->micro_batch,
                                     wrap_all(call->in, GT_MAX_STAGE_TENSORS));
  for (int i = 0; s->outputs && i < GT_MAX_STAGE_TENSORS && i < PyTuple_Size(s->outputs); i++)
    operand_read(PyTuple_GetItem(s->outputs, i), &call->out[i]);
  return succeeded(s->outputs);
}

gt_tensor glue_pipeline_step(PyObject *forward, PyObject *placements, int micro_batches,
                             gt_tensor target_counts, gt_scaler *scaler, int schedule) {
  const char *packed = PyBytes_AsString(placements);
  if (!packed)
    return GT_NONE;
  stages s = {forward, NULL};
  const gt_tensor loss = gt_pipeline_step(GT_OPTIONS(
      gt_pipeline_options, .forward_several = run_stage, .context = &s,
      .stages = (int)((size_t)PyBytes_Size(placements) / sizeof(void *)),
      .placements = (const void *)packed, .micro_batches = micro_batches,
      .target_counts = target_counts, .scaler = scaler, .schedule = (gt_schedule)schedule));
  Py_XDECREF(s.outputs);
  return loss;
}
