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

/* Each takes a Python callable, which gives a sequence of tensors (callbacks.c). */
uint64_t glue_add_hook(gt_tensor t, PyObject *function);
PyObject *glue_attach_gradient(const gt_tensor *values, int count, const gt_tensor *inputs,
                               int input_count, const gt_tensor *saved, int saved_count,
                               PyObject *backward);
const gt_op *glue_op_define(const char *name, const char *factors, const char *whole,
                            const char *linear, gt_autocast_policy autocast, gt_dtype dtype);
PyObject *glue_op_apply(const gt_op *op, const gt_tensor *inputs, int count, PyObject *function);
/* Calls first() now, and again(inputs) in the backward pass. */
void glue_recompute_with(const gt_tensor *inputs, int count, PyObject *first, PyObject *again,
                         bool keep_products);
/* The placements travel as the bytes of an array of their addresses. */
gt_tensor glue_pipeline_step(PyObject *forward, PyObject *placements, int micro_batches,
                             gt_tensor target_counts, gt_scaler *scaler, int schedule);

/* Every list comes with its own length. */
bool glue_backward_all(const gt_tensor *roots, int count, const gt_tensor *gradients,
                       int gradient_count, bool keep_graph);
PyObject *glue_gradients(const gt_tensor *outputs, int output_count, const gt_tensor *gradients,
                         int gradient_count, const gt_tensor *inputs, int count, bool keep_graph);

/* Gives a list with a tuple of each layout's fields (planning.c). */
PyObject *glue_rank_layouts(gt_transformer model, int most, const gt_planning_options *options);
/* The options, and the choices that it gives, are the bytes of arrays of C ints. `trial` takes such
 * choices, and gives a gt_trial's fields. */
PyObject *glue_search_splits(PyObject *options, PyObject *trial);

/* DLPack capsules. */
PyObject *glue_to_dlpack(PyObject *tensor, void *stream);
gt_tensor glue_from_dlpack(PyObject *capsule);
int glue_gpu_index(void);

#endif
