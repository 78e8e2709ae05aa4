/* Pickling local tensors on the CPU, which is how a worker process hands over a batch.
 *
 * multiprocessing does this on threads of its own, and hangs if it fails there. So any thread may
 * call these: they use neither MPI nor the GPU, and they hold the GIL. */
#include "python/core/core.h"

static size_t bytes_of(const gt_shape *shape, gt_dtype dtype) {
  size_t bytes = gt_dtype_size(dtype);
  for (int d = 0; d < shape->ndim; d++)
    bytes *= (size_t)shape->dims[d];
  return bytes;
}

static PyObject *state_of(gt_tensor t) {
  const gt_shape shape = gt_shape_of(t);
  const gt_dtype dtype = gt_dtype_of(t);
  const size_t bytes = bytes_of(&shape, dtype);
  PyObject *data = PyBytes_FromStringAndSize(NULL, (Py_ssize_t)bytes);
  if (data && gt_to_host(t, dtype, PyBytes_AsString(data), bytes))
    return Py_BuildValue("Ny#ii", data, shape.dims, shape.ndim * (Py_ssize_t)sizeof *shape.dims,
                         dtype, gt_requires_grad(t));
  Py_XDECREF(data);
  raised();
  return NULL;
}

static PyObject *reduce(PyObject *self, PyObject *unused) {
  (void)unused;
  const gt_tensor t = ((tensor_object *)self)->handle;
  const gt_placement placement = gt_layout_of(t).placement;
  if (raised())
    return NULL;
  if (!gt_placement_is_local(placement) || gt_placement_device(placement) != GT_CPU)
    return Py_NewRef(Py_None); /* gestalt/_copying.py pickles these */
  PyObject *create = PyObject_GetAttrString((PyObject *)&PyBaseObject_Type, "__new__");
  return create ? Py_BuildValue("N(O)N", create, Py_TYPE(self), state_of(t)) : NULL;
}

static PyObject *set_state(PyObject *self, PyObject *arguments) {
  const char *data = NULL;
  const char *dims = NULL;
  Py_ssize_t bytes = 0;
  Py_ssize_t dims_bytes = 0;
  gt_dtype dtype = GT_DTYPE_DEFAULT;
  int requires_grad = 0;
  gt_shape shape = GT_SCALAR;
  if (!PyArg_ParseTuple(arguments, "(y#y#Ii)", &data, &bytes, &dims, &dims_bytes, &dtype,
                        &requires_grad))
    return NULL;
  const bool has_room = (size_t)dims_bytes <= sizeof shape.dims;
  if (has_room) {
    memcpy(shape.dims, dims, (size_t)dims_bytes);
    shape.ndim = dims_bytes / (Py_ssize_t)sizeof *shape.dims;
  }
  if (!has_room || !gt_dtype_size(dtype) || bytes_of(&shape, dtype) != (size_t)bytes)
    return PyErr_Format(PyExc_ValueError, "the pickle of this tensor is damaged");
  const gt_tensor made = gt_from_host(data, shape, dtype, GT_LOCAL(GT_CPU));
  if (requires_grad)
    gt_set_requires_grad(made, true);
  gt_release(((tensor_object *)self)->handle);
  ((tensor_object *)self)->handle = gt_is_null(made) ? made : gt_retain(made);
  return raised() ? NULL : Py_NewRef(Py_None);
}

PyMethodDef pickling_methods[] = {
    {"__reduce__", reduce, METH_NOARGS}, {"__setstate__", set_state, METH_VARARGS}, {NULL}};
