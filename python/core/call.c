/* Calls a binding, converting its arguments and its results by their kinds. */
#include "python/core/binding.h"

const char *python_name_of(const char *c_name) {
  for (const python_name *each = python_names; each->in_c; each++)
    if (!strcmp(each->in_c, c_name))
      return each->in_python;
  return NULL;
}

bool raised(void) {
  if (gt_error() && !PyErr_Occurred())
    PyErr_Format(error_class, "%s", gt_error());
  gt_clear_error();
  issue_warning();
  drop_released();
  return PyErr_Occurred() != NULL;
}

static void read_tensor(PyObject *object, gt_tensor *handle) {
  *handle = GT_NONE;
  if (object && object != Py_None && !operand_read(object, handle) && !PyErr_Occurred())
    PyErr_Format(PyExc_TypeError, "a tensor is needed, not %R. Make one with gestalt.tensor",
                 Py_TYPE(object));
}

static void read_shape(PyObject *object, gt_shape *shape) {
  *shape = GT_SCALAR;
  if (object == Py_None)
    return;
  /* An array or a tensor with no dimensions claims to be a sequence, but has no length. */
  bool is_list = PySequence_Check(object) && PySequence_Size(object) >= 0;
  PyErr_Clear();
  PyObject *items = is_list ? PySequence_Tuple(object) : PyTuple_Pack(1, object);
  shape->ndim = items ? PyTuple_Size(items) : 0;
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

static void read_list(PyObject *object, bool named, value *out) {
  PyObject *items = out->list.owner = PySequence_Tuple(object);
  out->list.count = items ? (int)PyTuple_Size(items) : 0;
  out->list.items = PyMem_Calloc((size_t)out->list.count, sizeof(gt_named_tensor));
  if (!out->list.items)
    PyErr_NoMemory();
  for (int i = 0; out->list.items && i < out->list.count && !PyErr_Occurred(); i++) {
    PyObject *item = PyTuple_GetItem(items, i);
    gt_named_tensor *pair = (gt_named_tensor *)out->list.items + i;
    if (!named)
      read_tensor(item, (gt_tensor *)out->list.items + i);
    else if (PyArg_ParseTuple(item, "sO", &pair->name, &item))
      read_tensor(item, &pair->tensor);
  }
}

/* PyTorch refuses such a tensor, since no gradient can reach it. */
static double read_real(PyObject *object) {
  if (!PyObject_TypeCheck(object, tensor_base))
    return PyFloat_AsDouble(object);
  const bool recording = gt_set_grad_enabled(true);
  gt_set_grad_enabled(recording);
  if (recording && gt_requires_grad(((tensor_object *)object)->handle) &&
      PyErr_WarnEx(PyExc_UserWarning,
                   "a tensor that needs a gradient was given where a number is taken, so it gets "
                   "none from this call. Pass its item() if that is meant",
                   2) < 0)
    return 0;
  return PyFloat_AsDouble(object);
}

static void read_value(value_kind kind, PyObject *object, value *out) {
  if (kind == TENSOR)
    read_tensor(object, &out->tensor);
  else if (kind == INTEGER || kind == FLAG)
    out->integer = PyLong_AsLongLong(object);
  else if (kind == REAL)
    out->real = read_real(object);
  else if (kind == TEXT)
    PyArg_Parse(object, PyBytes_Check(object) ? "y" : "s", &out->text);
  else if (kind == ADDRESS)
    out->address = PyLong_AsVoidPtr(object);
  else if (kind == SHAPE)
    read_shape(object, &out->shape);
  else if (kind == LAYOUT)
    read_layout(object, &out->layout);
  else if (kind == OBJECT)
    out->object = object;
  else
    read_list(object, kind == NAMED_TENSORS, out);
}

/* An option that is left out, or None, stays zero, which asks for its default. */
static void read_options(const binding *entry, PyObject *const *objects, PyObject *keywords,
                         value *in) {
  for (Py_ssize_t k = 0; keywords && k < PyTuple_Size(keywords) && !PyErr_Occurred(); k++) {
    PyObject *keyword = PyTuple_GetItem(keywords, k);
    const argument *option = entry->arguments + entry->positional;
    while (option->name && PyUnicode_CompareWithASCIIString(keyword, option->name) != 0)
      option++;
    value *out = &in[option - entry->arguments];
    if (!option->name)
      PyErr_Format(PyExc_TypeError, "there is no option %R", keyword);
    else if (objects[k] != Py_None)
      read_value(option->kind, objects[k], out);
    if (option->kind == REAL && objects[k] != Py_None && out->real == 0)
      out->real = GT_ZERO;
  }
}

/* Puts the function's name before the message of the exception that an argument raised. */
static void blame(const binding *entry) {
  PyObject *type = NULL;
  PyObject *message = NULL;
  PyObject *traceback = NULL;
  if (!PyErr_ExceptionMatches(PyExc_TypeError) && !PyErr_ExceptionMatches(PyExc_OverflowError))
    return;
  const char *name = python_name_of(entry->c_name);
  PyErr_Fetch(&type, &message, &traceback);
  PyErr_Format(type, "%s: %S", name ? name : entry->method.ml_name, message ? message : type);
  Py_XDECREF(type);
  Py_XDECREF(message);
  Py_XDECREF(traceback);
}

PyObject *shape_tuple(const gt_shape *shape) {
  PyObject *tuple = PyTuple_New(shape->ndim);
  for (int d = 0; tuple && d < shape->ndim; d++)
    PyTuple_SetItem(tuple, d, PyLong_FromLongLong(shape->dims[d]));
  return tuple;
}

/* Takes over what the value owns, even if it gives NULL because the call has failed. */
static PyObject *write_value(value_kind kind, const value *result) {
  if (kind == TENSOR)
    return tensor_wrap(result->tensor);
  if (raised()) {
    Py_XDECREF(kind == OBJECT ? result->object : NULL);
    return NULL;
  }
  const gt_sbp *sbp = result->layout.sbp;
  switch (kind) {
  case FLAG:
    return PyBool_FromLong(result->integer);
  case INTEGER:
    return PyLong_FromLongLong(result->integer);
  case REAL:
    return PyFloat_FromDouble(result->real);
  case TEXT:
    return result->text ? PyUnicode_DecodeFSDefault(result->text) : Py_NewRef(Py_None);
  case ADDRESS:
    return PyLong_FromVoidPtr(result->address);
  case SHAPE:
    return shape_tuple(&result->shape);
  case LAYOUT:
    return Py_BuildValue("Niiii", PyLong_FromVoidPtr((void *)result->layout.placement), sbp[0],
                         sbp[1], sbp[2], sbp[3]);
  case OBJECT:
    return result->object;
  default:
    return Py_NewRef(Py_None);
  }
}

static PyObject *write_results(const value_kind *kinds, const value *out) {
  int count = 1;
  while (count < MOST_RESULTS && kinds[count] != NOTHING)
    count++;
  if (count == 1)
    return write_value(kinds[0], out);
  PyObject *tuple = PyTuple_New(count);
  for (int i = 0; i < count; i++) {
    PyObject *item = write_value(kinds[i], &out[i]);
    if (tuple && item)
      PyTuple_SetItem(tuple, i, item);
    else
      Py_XDECREF(item);
  }
  if (PyErr_Occurred())
    Py_CLEAR(tuple);
  return tuple;
}

PyObject *binding_call(PyObject *index, PyObject *const *objects, Py_ssize_t count,
                       PyObject *keywords) {
  const binding *entry = &bindings[PyLong_AsLong(index)];
  if (!thread_may_call())
    return NULL;
  if (count != entry->positional)
    return PyErr_Format(PyExc_TypeError, "%s takes %d arguments, not %zd", entry->method.ml_name,
                        entry->positional, count);
  value in[MOST_ARGUMENTS];
  value out[MOST_RESULTS];
  for (int i = 0; i < count || entry->arguments[i].name; i++)
    memset(&in[i], 0, sizeof in[i]);
  for (int i = 0; i < count && !PyErr_Occurred(); i++)
    read_value(entry->arguments[i].kind, objects[i], &in[i]);
  read_options(entry, objects + count, keywords, in);
  PyObject *result = NULL;
  if (PyErr_Occurred()) {
    blame(entry);
  } else {
    entry->call(in, out);
    result = write_results(entry->results, out);
  }
  for (int i = 0; i < count; i++) {
    if (entry->arguments[i].kind == TENSORS || entry->arguments[i].kind == NAMED_TENSORS) {
      PyMem_Free(in[i].list.items);
      Py_XDECREF(in[i].list.owner);
    }
  }
  return result;
}
