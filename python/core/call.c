/* Calls an entry of the table, converting its arguments and its result by their letters. */
#include "python/core/core.h"

enum { MOST_ARGUMENTS = 24 };

bool raised(void) {
  if (gt_error() && !PyErr_Occurred())
    PyErr_Format(error_class, "%s", gt_error());
  gt_clear_error();
  return PyErr_Occurred() != NULL;
}

static void read_tensor(PyObject *object, gt_tensor *handle) {
  *handle = GT_NONE;
  if (object && object != Py_None && !operand_read(object, handle) && !PyErr_Occurred())
    PyErr_Format(PyExc_TypeError, "a tensor is needed, not %R. Make one with gestalt.tensor",
                 Py_TYPE(object));
}

static void read_shape(PyObject *object, gt_shape *shape) {
  PyObject *items = PySequence_Tuple(object);
  *shape = (gt_shape){.ndim = items ? PyTuple_Size(items) : 0};
  if (shape->ndim > GT_MAX_DIMS)
    PyErr_Format(PyExc_ValueError, "%R has more than %d dimensions", object, GT_MAX_DIMS);
  for (int d = 0; d < shape->ndim && !PyErr_Occurred(); d++)
    shape->dims[d] = PyLong_AsLongLong(PyTuple_GetItem(items, d));
  Py_XDECREF(items);
}

static void read_layout(PyObject *object, gt_layout *layout) {
  *layout = (gt_layout){0};
  PyObject *address = NULL;
  gt_sbp *sbp = layout->sbp;
  if (PyArg_ParseTuple(object, "O|iiii", &address, sbp, sbp + 1, sbp + 2, sbp + 3))
    layout->placement = PyLong_AsVoidPtr(address);
}

/* The list keeps the names and the tensors alive during the call. */
static void read_list(PyObject *list, bool named, value *out) {
  out->list.count = (int)Py_MAX(PyList_Size(list), 0);
  out->list.items = PyMem_Calloc((size_t)out->list.count, sizeof(gt_named_tensor));
  if (!out->list.items)
    PyErr_NoMemory();
  for (int i = 0; out->list.items && i < out->list.count && !PyErr_Occurred(); i++) {
    PyObject *item = PyList_GetItem(list, i);
    gt_named_tensor *pair = (gt_named_tensor *)out->list.items + i;
    if (!named)
      read_tensor(item, (gt_tensor *)out->list.items + i);
    else if (PyArg_ParseTuple(item, "sO", &pair->name, &item))
      read_tensor(item, &pair->tensor);
  }
}

static void read_argument(char letter, PyObject *object, value *out) {
  if (letter == 't')
    read_tensor(object, &out->t);
  else if (letter == 'i')
    out->i = PyLong_AsLongLong(object);
  else if (letter == 'd')
    out->d = PyFloat_AsDouble(object);
  else if (letter == 'z')
    PyArg_Parse(object, PyBytes_Check(object) ? "y" : "s", &out->z);
  else if (letter == 'p')
    out->p = PyLong_AsVoidPtr(object);
  else if (letter == 's')
    read_shape(object, &out->s);
  else if (letter == 'l')
    read_layout(object, &out->l);
  else if (letter == 'T' || letter == 'N')
    read_list(object, letter == 'N', out);
  else
    out->o = object;
}

static PyObject *shape_tuple(const gt_shape *shape) {
  PyObject *tuple = PyTuple_New(shape->ndim);
  for (int d = 0; tuple && d < shape->ndim; d++)
    PyTuple_SetItem(tuple, d, PyLong_FromLongLong(shape->dims[d]));
  return tuple;
}

static PyObject *write_result(char letter, const value *result) {
  if (letter == 't')
    return tensor_wrap(result->t);
  if (raised()) {
    Py_XDECREF(letter == 'o' ? result->o : NULL);
    return NULL;
  }
  switch (letter) {
  case 'b':
    return PyBool_FromLong(result->i);
  case 'i':
    return PyLong_FromLongLong(result->i);
  case 'd':
    return PyFloat_FromDouble(result->d);
  case 'z':
    return result->z ? PyUnicode_DecodeFSDefault(result->z) : Py_NewRef(Py_None);
  case 'p':
    return PyLong_FromVoidPtr(result->p);
  case 's':
    return shape_tuple(&result->s);
  case 'l':
    return Py_BuildValue("Niiii", PyLong_FromVoidPtr((void *)result->l.placement), result->l.sbp[0],
                         result->l.sbp[1], result->l.sbp[2], result->l.sbp[3]);
  case 'o':
    return result->o;
  default:
    return Py_NewRef(Py_None);
  }
}

PyObject *binding_call(PyObject *index, PyObject *const *objects, Py_ssize_t count) {
  const binding *entry = &bindings[PyLong_AsLong(index)];
  const char *letters = entry->arguments;
  if (!thread_may_call())
    return NULL;
  if ((size_t)count != strlen(letters) || count > MOST_ARGUMENTS)
    return PyErr_Format(PyExc_TypeError, "%s takes %zu arguments, not %zd", entry->method.ml_name,
                        strlen(letters), count);
  value arguments[MOST_ARGUMENTS];
  int read = 0;
  for (; read < count && !PyErr_Occurred(); read++)
    read_argument(letters[read], objects[read], &arguments[read]);
  PyObject *object = NULL;
  if (!PyErr_Occurred()) {
    value result = entry->call(arguments);
    object = write_result(*entry->result, &result);
  }
  for (int i = 0; i < read; i++)
    if (letters[i] == 'T' || letters[i] == 'N')
      PyMem_Free(arguments[i].list.items);
  return object;
}
