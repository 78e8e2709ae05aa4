/* What Gestalt's messages need from Python: where the program is, and a way to warn. Gestalt calls
 * these in the middle of its own work, so they must not run the program's code. */
#include "python/core/core.h"

#include <stdio.h>

static char *warning;

/* Gives NULL for NULL, and takes over the reference to the object. */
static PyObject *take_attribute(PyObject *object, const char *name) {
  PyObject *found = object ? PyObject_GetAttrString(object, name) : NULL;
  Py_XDECREF(object);
  return found;
}

/* Frames of the package do not count, nor do those of contextlib, whose decorators it uses. */
static bool is_the_programs(PyObject *frame) {
  PyObject *globals = PyObject_GetAttrString(frame, "f_globals");
  PyObject *module = globals ? PyDict_GetItemString(globals, "__name__") : NULL;
  const char *name = module ? PyUnicode_AsUTF8AndSize(module, NULL) : NULL;
  const bool is_ours = name && (!strcmp(name, "gestalt") || !strcmp(name, "contextlib") ||
                                !strncmp(name, "gestalt.", strlen("gestalt.")));
  Py_XDECREF(globals);
  PyErr_Clear();
  return !is_ours;
}

/* Of a path that is too long, the end says the most. */
static void write_place(PyObject *frame, char *text, size_t capacity) {
  const size_t longest = capacity - sizeof "...:2147483647";
  PyObject *file = take_attribute(PyObject_GetAttrString(frame, "f_code"), "co_filename");
  PyObject *bytes = file ? PyUnicode_EncodeFSDefault(file) : NULL;
  const char *path = bytes ? PyBytes_AsString(bytes) : NULL;
  if (path) {
    size_t cut = strlen(path) > longest ? strlen(path) - longest : 0;
    while (cut > 0 && (path[cut] & 0xC0) == 0x80) /* within a character of UTF-8 */
      cut++;
    snprintf(text, capacity, "%s%s:%d", cut ? "..." : "", path + cut,
             PyFrame_GetLineNumber((PyFrameObject *)frame));
  }
  Py_XDECREF(bytes);
  Py_XDECREF(file);
}

/* The GIL is not held if the program itself is finalising MPI. The collector is paused, since it
 * would release tensors. */
void locate_call(char *text, size_t capacity) {
  if (!Py_IsInitialized())
    return;
  const PyGILState_STATE lock = PyGILState_Ensure();
  const bool was_collecting = PyGC_Disable();
  PyObject *exception[3];
  PyErr_Fetch(&exception[0], &exception[1], &exception[2]);
  PyObject *frame = Py_XNewRef((PyObject *)PyEval_GetFrame());
  while (frame && frame != Py_None && !is_the_programs(frame))
    frame = take_attribute(frame, "f_back");
  if (frame && frame != Py_None)
    write_place(frame, text, capacity);
  Py_XDECREF(frame);
  PyErr_Restore(exception[0], exception[1], exception[2]);
  if (was_collecting)
    PyGC_Enable();
  PyGILState_Release(lock);
}

void keep_warning(const char *message) {
  if (!Py_IsInitialized())
    fprintf(stderr, "gestalt: warning: %s\n", message);
  else if (!warning)
    warning = strdup(message);
}

void issue_warning(void) {
  char *message = warning;
  if (!message || PyErr_Occurred())
    return;
  warning = NULL;
  PyErr_WarnFormat(PyExc_UserWarning, 1, "%s", message);
  free(message);
}
