#include "python/core/glue.h"

int64_t glue_identity(gt_tensor t) {
  return (int64_t)t.id;
}

gt_placement glue_placement_create(gt_device device, gt_shape mesh, PyObject *ranks) {
  const char *packed = PyBytes_AsString(ranks);
  return packed ? gt_placement_create(device, mesh, (const void *)packed) : NULL;
}

PyObject *glue_placement_ranks(gt_placement placement) {
  gt_shape mesh = gt_placement_mesh(placement);
  Py_ssize_t bytes = sizeof(int);
  for (int axis = 0; axis < mesh.ndim; axis++)
    bytes *= mesh.dims[axis];
  return PyBytes_FromStringAndSize((const void *)gt_placement_ranks(placement), bytes);
}

/* The result is a handle of the step's scope, since Python's own goes with its object. */
static gt_tensor run_python_step(void *function) {
  PyObject *result = PyObject_CallNoArgs(function);
  gt_tensor handle = GT_NONE;
  if (!result)
    gt_fail("the step raised an exception");
  else if (PyObject_TypeCheck(result, tensor_base))
    handle = gt_detach(((tensor_object *)result)->handle);
  else if (result != Py_None)
    gt_fail("a captured step must return one tensor, or None");
  Py_XDECREF(result);
  return handle;
}

gt_graph *glue_graph_create(PyObject *step) {
  return gt_graph_create(run_python_step, step);
}

/* An error that the step caught still spoils the run, and has left no message. */
gt_tensor glue_graph_run(gt_graph *graph) {
  gt_tensor result = gt_graph_run(graph);
  if (gt_is_null(result) && result.id != GT_NONE.id && !gt_error())
    gt_fail("a call failed inside a captured step, which spoils the step even if it is caught");
  return result;
}
