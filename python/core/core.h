/* The extension gestalt._core. It keeps the GIL in every call, since Gestalt is not thread-safe. */
#ifndef PYTHON_CORE_CORE_H
#define PYTHON_CORE_CORE_H

#include <Python.h>

#include "gestalt.h"

#include <stdlib.h>
#include <string.h>

typedef struct tensor_object {
  PyObject base;
  gt_tensor handle;
} tensor_object;

/* An argument or a result. A letter in a signature says which field it uses. */
typedef union value {
  gt_tensor t; /* a Tensor, None for GT_NONE, or a number for a constant */
  int64_t i;   /* as a result, `b` makes it a bool and `v` None */
  double d;
  const char *z; /* a str, or bytes for a path */
  void *p;       /* an address, as an int */
  gt_shape s;    /* a sequence of ints */
  gt_layout l;   /* a placement's address, then its SBPs */
  PyObject *o;   /* borrowed as an argument, and owned as a result */
  struct {       /* `T` is a list of tensors, and `N` one of pairs of a name and a tensor */
    void *items;
    int count;
  } list;
} value;

typedef struct binding {
  PyMethodDef method;
  const char *result, *arguments;
  value (*call)(const value *arguments);
} binding;

/* Ends with an entry that has no name. */
extern binding bindings[];
PyObject *binding_call(PyObject *index, PyObject *const *objects, Py_ssize_t count);

extern PyObject *error_class;
extern PyTypeObject *tensor_base, *tensor_class;
extern bool job_has_ended;

/* False, with an exception, on a thread that may not use Gestalt. */
bool thread_may_call(void);

/* Whether an exception is set, after turning any error of Gestalt's into one. */
bool raised(void);

PyTypeObject *tensor_base_create(void);
/* Takes over the handle. GT_NONE gives None. */
PyObject *tensor_wrap(gt_tensor handle);
/* False, with no exception, for an object that is neither a tensor nor a number. */
bool operand_read(PyObject *object, gt_tensor *handle);

/* What the table calls besides the C API. */
PyObject *tensor_adopt_class(PyObject *class);
PyObject *tensor_swap(PyObject *first, PyObject *second);
PyObject *dlpack_export(PyObject *tensor, void *stream);
gt_tensor dlpack_import(PyObject *capsule);
int dlpack_gpu_index(void);
gt_tensor run_python_step(void *function);

#endif
