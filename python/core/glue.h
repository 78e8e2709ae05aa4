/* What the package needs besides the C API. scripts/generate.py binds glue_NAME as _core.NAME, in
 * place of gt_NAME if there is one. */
#ifndef PYTHON_CORE_GLUE_H
#define PYTHON_CORE_GLUE_H

#include "python/core/core.h"

/* Makes results instances of this subclass of TensorBase. */
void glue_adopt_class(PyObject *tensor_type);
/* Exchanges the handles of two tensor objects. */
void glue_swap(PyObject *first, PyObject *second);
/* A number that is equal only for the same handle. */
int64_t glue_identity(gt_tensor t);

/* Ranks travel as the bytes of an array of C ints. */
gt_placement glue_placement_create(gt_device device, gt_shape mesh, PyObject *ranks);
PyObject *glue_placement_ranks(gt_placement placement);

/* The step is a Python callable, which the caller keeps alive. */
gt_graph *glue_graph_create(PyObject *step);
gt_tensor glue_graph_run(gt_graph *graph);

/* DLPack capsules. */
PyObject *glue_to_dlpack(PyObject *tensor, void *stream);
gt_tensor glue_from_dlpack(PyObject *capsule);
int glue_gpu_index(void);

#endif
