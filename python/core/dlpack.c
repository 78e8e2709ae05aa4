/* DLPack capsules. */
#include "python/core/glue.h"

#include <dlpack/dlpack.h>

#define FRESH "dltensor"
#define TAKEN "used_dltensor"

typedef struct loan {
  DLManagedTensor outer, *inner;
  PyObject *tensor;
  void *stream;
} loan;

/* A consumer may call this on any thread, and even after the interpreter has gone. */
static void end_loan(DLManagedTensor *managed) {
  loan *ended = managed->manager_ctx;
  if (!Py_IsInitialized())
    return;
  PyGILState_STATE state = PyGILState_Ensure();
  if (managed->dl_tensor.device.device_type == kDLCUDA && !gt_error()) {
    gt_shard_done(((tensor_object *)ended->tensor)->handle, ended->stream, false);
    gt_clear_error(); /* a deleter has nobody to tell */
  }
  ended->inner->deleter(ended->inner);
  Py_DECREF(ended->tensor);
  PyMem_Free(ended);
  PyGILState_Release(state);
}

static void drop_unused(PyObject *capsule) {
  if (PyCapsule_IsValid(capsule, FRESH))
    end_loan(PyCapsule_GetPointer(capsule, FRESH));
}

PyObject *glue_to_dlpack(PyObject *tensor, void *stream) {
  gt_tensor handle = GT_NONE;
  DLManagedTensor *inner = operand_read(tensor, &handle) ? gt_to_dlpack(handle, stream) : NULL;
  if (!inner)
    return raised() ? NULL : PyErr_Format(PyExc_TypeError, "only a tensor can be exported");
  loan *made = PyMem_Malloc(sizeof *made);
  if (!made) {
    inner->deleter(inner);
    return PyErr_NoMemory();
  }
  *made = (loan){{inner->dl_tensor, made, end_loan}, inner, Py_NewRef(tensor), stream};
  return PyCapsule_New(&made->outer, FRESH, drop_unused);
}

gt_tensor glue_from_dlpack(PyObject *capsule) {
  if (!PyCapsule_IsValid(capsule, FRESH)) {
    PyErr_SetString(PyExc_TypeError,
                    "from_dlpack needs an array, or a capsule that is not used up");
    return GT_NONE;
  }
  gt_tensor handle = gt_from_dlpack(PyCapsule_GetPointer(capsule, FRESH), NULL);
  if (!gt_is_null(handle))
    PyCapsule_SetName(capsule, TAKEN);
  return handle;
}

int glue_gpu_index(void) {
  gt_tensor empty = gt_zeros(GT_SHAPE(0), GT_F32, GT_LOCAL(GT_CUDA));
  DLManagedTensor *managed = gt_to_dlpack(empty, NULL);
  int index = managed ? managed->dl_tensor.device.device_id : 0;
  if (managed)
    managed->deleter(managed);
  gt_release(empty);
  return index;
}
