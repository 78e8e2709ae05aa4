/* The lists that the planner takes and gives. */
#include "python/core/glue.h"

enum { MOST_LAYOUTS = 64 };

PyObject *glue_rank_layouts(gt_transformer model, int most, const gt_planning_options *options) {
  gt_parallelism best[MOST_LAYOUTS];
  const int count =
      gt_rank_layouts(model, best, most < MOST_LAYOUTS ? most : MOST_LAYOUTS, options);
  PyObject *list = PyList_New(count);
  for (int i = 0; list && i < count; i++) {
    const gt_parallelism *b = &best[i];
    PyObject *row = Py_BuildValue(
        "(iiiiiiiiNNi)(dddddLKK)", b->dp, b->tp, b->cp, b->pp, b->ep, b->virtual_stages,
        b->micro_batches, b->zero, PyBool_FromLong(b->keep_gathered),
        PyBool_FromLong(b->keep_gradients), (int)b->recompute, b->step.seconds,
        b->step.compute_seconds, b->step.communication_seconds, b->step.idle_seconds,
        b->step.host_seconds, (long long)b->step.tokens, (unsigned long long)b->peak_bytes,
        (unsigned long long)b->usable_bytes);
    if (row)
      PyList_SetItem(list, i, row);
    else
      Py_CLEAR(list);
  }
  return list;
}

typedef struct python_trial {
  PyObject *function;
  Py_ssize_t bytes;
} python_trial;

static bool run_trial(const int *choices, gt_trial *result, void *context) {
  const python_trial *trial = context;
  Py_ssize_t peak = 0;
  Py_ssize_t usable = 0;
  PyObject *given = PyObject_CallFunction(
      trial->function, "(N)", PyBytes_FromStringAndSize((const void *)choices, trial->bytes));
  const bool done = given && PyArg_ParseTuple(given, "dnn", &result->seconds, &peak, &usable);
  Py_XDECREF(given);
  result->peak_bytes = (size_t)peak;
  result->usable_bytes = (size_t)usable;
  return done;
}

PyObject *glue_search_splits(PyObject *options, PyObject *trial) {
  const char *packed = PyBytes_AsString(options);
  python_trial context = {trial, packed ? PyBytes_Size(options) : 0};
  PyObject *choices = packed ? PyBytes_FromStringAndSize(NULL, context.bytes) : NULL;
  if (choices && !gt_search_splits((const void *)packed, (void *)PyBytes_AsString(choices),
                                   (int)((size_t)context.bytes / sizeof(int)), run_trial, &context))
    Py_CLEAR(choices);
  return choices;
}
