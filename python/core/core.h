/* The extension gestalt._core. It keeps the GIL in every call, since Gestalt is not thread-safe. */
#ifndef PYTHON_CORE_CORE_H
#define PYTHON_CORE_CORE_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "gestalt.h"

#include <stdlib.h>
#include <string.h>

typedef struct tensor_object {
  PyObject base;
  gt_tensor handle;
} tensor_object;

extern PyObject *error_class;
extern PyTypeObject *tensor_base, *tensor_class;
extern bool job_has_ended;
extern PyMethodDef pickling_methods[];

/* False, with an exception, on a thread that may not use Gestalt. */
bool thread_may_call(void);

/* Whether an exception is set, after turning any error of Gestalt's into one. */
bool raised(void);

/* For gt_set_error_locator and gt_set_warning_handler. */
void locate_call(char *text, size_t capacity);
void keep_warning(const char *message);
/* Issues a warning that was kept, which may set an exception. */
void issue_warning(void);

/* Drops the Python functions that Gestalt has let go of. */
void drop_released(void);

PyObject *shape_tuple(const gt_shape *shape);

/* Takes over a reference, and drops it once Gestalt's call is over. can_release must come first. */
void release_later(void *function);
bool can_release(void);
/* A tuple that takes over the handles. */
PyObject *wrap_all(const gt_tensor *handles, int count);

PyTypeObject *tensor_base_create(void);
/* Takes over the handle. GT_NONE gives None. */
PyObject *tensor_wrap(gt_tensor handle);
/* False, with no exception, for an object that is neither a tensor nor a number. */
bool operand_read(PyObject *object, gt_tensor *handle);

#endif
