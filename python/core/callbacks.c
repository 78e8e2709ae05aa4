/* The Python functions that Gestalt calls: hooks, gradients and the program's own ops. */
#include "python/core/glue.h"

/* Gestalt lets go of a function in the middle of its own work, where no destructor may run. */
static PyObject *released;

void release_later(void *function) {
  if (job_has_ended || !Py_IsInitialized())
    return;
  PyList_Append(released, function);
  Py_DECREF((PyObject *)function);
}

void drop_released(void) {
  if (!released || PyList_Size(released) == 0)
    return;
  PyObject *exception[3];
  PyErr_Fetch(&exception[0], &exception[1], &exception[2]);
  PyList_SetSlice(released, 0, PY_SSIZE_T_MAX, NULL);
  PyErr_Restore(exception[0], exception[1], exception[2]);
}

bool can_release(void) {
  return released || (released = PyList_New(0));
}

PyObject *wrap_all(const gt_tensor *handles, int count) {
  PyObject *tuple = PyTuple_New(count);
  for (int i = 0; tuple && i < count; i++) {
    PyObject *item = tensor_wrap(handles[i]);
    if (item)
      PyTuple_SetItem(tuple, i, item);
    else
      Py_CLEAR(tuple);
  }
  return tuple;
}

/* Takes over a sequence of tensors or None, or NULL after an exception. It gives handles of the
 * current scope, since Python's own go with their objects. */
static void unwrap_all(PyObject *sequence, gt_tensor *handles, int most,
                       gt_tensor (*view)(gt_tensor)) {
  for (int i = 0; sequence && i < most && i < PySequence_Size(sequence); i++) {
    PyObject *item = PySequence_GetItem(sequence, i);
    if (item && PyObject_TypeCheck(item, tensor_base))
      handles[i] = view(((tensor_object *)item)->handle);
    Py_XDECREF(item);
  }
  Py_XDECREF(sequence);
  if (PyErr_Occurred())
    gt_fail("a Python function raised an exception");
}

static gt_tensor call_hook(gt_tensor gradient, void *function) {
  gt_tensor result = GT_NONE;
  Py_INCREF((PyObject *)function); /* it may remove itself */
  unwrap_all(PyObject_CallFunction(function, "(N)", tensor_wrap(gradient)), &result, 1, gt_detach);
  Py_DECREF((PyObject *)function);
  return result;
}

uint64_t glue_add_hook(gt_tensor t, PyObject *function) {
  const gt_hook_options options = {sizeof options, function, release_later};
  const uint64_t id = can_release() ? gt_add_hook(t, call_hook, &options) : 0;
  if (id)
    Py_INCREF(function);
  return id;
}

static void call_backward(const gt_backward_call *call) {
  unsigned needed = 0;
  for (int i = 0; i < GT_MAX_FUNCTION_INPUTS; i++)
    needed |= (unsigned)call->needed[i] << i;
  unwrap_all(PyObject_CallFunction(call->context, "NNI",
                                   wrap_all(call->saved, GT_MAX_FUNCTION_SAVED),
                                   wrap_all(call->out_gradient, GT_MAX_FUNCTION_OUTPUTS), needed),
             call->in_gradient, GT_MAX_FUNCTION_INPUTS, gt_detach);
}

PyObject *glue_attach_gradient(const gt_tensor *values, int count, const gt_tensor *inputs,
                               int input_count, const gt_tensor *saved, int saved_count,
                               PyObject *backward) {
  gt_tensor outputs[GT_MAX_FUNCTION_OUTPUTS];
  const gt_attach_gradient_options options = {sizeof options, inputs,       input_count,
                                              saved,          saved_count,  call_backward,
                                              backward,       release_later};
  if (!can_release())
    return NULL;
  Py_INCREF(backward);
  if (gt_attach_gradient(values, count, outputs, &options))
    return wrap_all(outputs, count);
  Py_DECREF(backward);
  return NULL;
}

bool glue_backward_all(const gt_tensor *roots, int count, const gt_tensor *gradients,
                       int gradient_count, bool keep_graph) {
  return gt_backward_all(roots, gradient_count == count ? gradients : NULL, count,
                         GT_OPTIONS(gt_backward_options, .keep_graph = keep_graph));
}

PyObject *glue_gradients(const gt_tensor *outputs, int output_count, const gt_tensor *gradients,
                         int gradient_count, const gt_tensor *inputs, int count, bool keep_graph) {
  gt_tensor *found = PyMem_Calloc((size_t)count, sizeof *found);
  if (!found)
    return PyErr_NoMemory();
  const gt_gradients_options options = {
      sizeof options, gradient_count == output_count ? gradients : NULL, keep_graph};
  PyObject *results = gt_gradients(outputs, output_count, inputs, count, found, &options)
                          ? wrap_all(found, count)
                          : NULL;
  PyMem_Free(found);
  return results;
}

static gt_tensor with_history(gt_tensor t) {
  return gt_reshape(t, gt_shape_of(t));
}

static void call_on_parts(const gt_parts_call *call) {
  PyObject *function = *(PyObject *const *)call->attributes;
  PyObject *offsets = PyList_New(0);
  for (int i = 0; offsets && i < call->input_count; i++) {
    PyObject *offset = shape_tuple(&call->offset[i]);
    PyList_Append(offsets, offset);
    Py_XDECREF(offset);
  }
  unwrap_all(PyObject_CallFunction(function, "NN", wrap_all(call->in, call->input_count), offsets),
             call->out, GT_MAX_OP_OUTPUTS, with_history);
}

const gt_op *glue_op_define(const char *name, const char *factors, const char *whole,
                            const char *linear, gt_autocast_policy autocast, gt_dtype dtype) {
  return gt_op_define(GT_OPTIONS(gt_op_options, .name = name, .factors = factors,
                                 .whole = *whole ? whole : NULL, .linear = *linear ? linear : NULL,
                                 .autocast = autocast, .dtype = dtype,
                                 .attribute_bytes = sizeof(PyObject *), .on_parts = call_on_parts));
}

PyObject *glue_op_apply(const gt_op *op, const gt_tensor *inputs, int count, PyObject *function) {
  gt_tensor in[GT_MAX_OP_INPUTS] = {0};
  gt_tensor out[GT_MAX_OP_OUTPUTS] = {0};
  for (int i = 0; i < count && i < GT_MAX_OP_INPUTS; i++)
    in[i] = inputs[i];
  return gt_op_apply(op, in, (const void *)&function, out) ? wrap_all(out, GT_MAX_OP_OUTPUTS)
                                                           : NULL;
}
