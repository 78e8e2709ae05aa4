/* Importing the module starts the job, and leaving the interpreter ends it. */
#include "python/core/binding.h"

#include <pthread.h>

PyObject *error_class;
bool job_has_ended;
static unsigned long only_thread; /* 0 if any will do */

/* MPI is for the thread that started it, and the rank's GPU is chosen for that thread alone. */
bool thread_may_call(void) {
  if (!only_thread || only_thread == PyThread_get_thread_ident())
    return true;
  PyErr_SetString(error_class, "with several ranks, only the thread that imported gestalt may use "
                               "it. Have other threads prepare NumPy arrays");
  return false;
}

/* A forked child never calls MPI, and its one thread may not be the one that did the import. */
static void allow_any_thread(void) {
  only_thread = 0;
}

/* os.environ is a copy from before gt_init marked this process as the rank. Children that are given
 * that copy need the mark too. */
static bool publish_rank_mark(void) {
  static const char NAME[] = "GESTALT_RANK_MARK";
  const char *mark = getenv(NAME);
  if (!mark)
    return true;
  PyObject *os = PyImport_ImportModule("os");
  PyObject *variables = os ? PyObject_GetAttrString(os, "environ") : NULL;
  PyObject *done =
      variables ? PyObject_CallMethod(variables, "__setitem__", "ss", NAME, mark) : NULL;
  Py_XDECREF(done);
  Py_XDECREF(variables);
  Py_XDECREF(os);
  return done != NULL;
}

/* Finalising is collective. A rank that failed leaves without it, and the launcher ends the rest.
 */
static void end_job(int status, void *unused) {
  (void)unused;
  job_has_ended = true;
  if (status == 0 || gt_world_size() == 1)
    gt_finalize();
}

/* Only on_exit learns the status. Registered this late, it runs before CUDA's own handlers. */
static void schedule_end(void) {
  on_exit(end_job, NULL);
}

static bool add_functions(PyObject *module) {
  bool added = true;
  for (long i = 0; added && bindings[i].method.ml_name; i++) {
    PyObject *index = PyLong_FromLong(i);
    PyObject *function = index ? PyCFunction_NewEx(&bindings[i].method, index, NULL) : NULL;
    added = PyModule_AddObjectRef(module, bindings[i].method.ml_name, function) == 0;
    Py_XDECREF(function);
    Py_XDECREF(index);
  }
  return added;
}

PyMODINIT_FUNC PyInit__core(void);
PyMODINIT_FUNC PyInit__core(void) {
  static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "gestalt._core", .m_size = -1};
  PyObject *module = PyModule_Create(&definition);
  if (!module)
    return NULL;
  error_class = PyErr_NewExceptionWithDoc("gestalt.Error", "A call into the library failed.",
                                          PyExc_RuntimeError, NULL);
  tensor_class = tensor_base = tensor_base_create();
  gt_set_error_mode(GT_ERRORS_RETURN);
  gt_set_error_names(python_name_of);
  gt_set_error_locator(locate_call);
  gt_set_warning_handler(keep_warning);
  if (PyModule_AddObjectRef(module, "Error", error_class) == 0 &&
      PyModule_AddObjectRef(module, "TensorBase", (PyObject *)tensor_base) == 0 &&
      PyModule_AddStringConstant(module, "__version__", VERSION) == 0 && add_functions(module) &&
      gt_init(NULL, NULL) && publish_rank_mark()) {
    only_thread = gt_world_size() > 1 ? PyThread_get_thread_ident() : 0;
    pthread_atfork(NULL, NULL, allow_any_thread);
    Py_AtExit(schedule_end);
    return module;
  }
  raised();
  Py_DECREF(module);
  return NULL;
}
