/* Capturing a whole step as one CUDA graph. */
#ifndef GESTALT_GRAPH_H
#define GESTALT_GRAPH_H

#include "gestalt/tensor.h"

GT_BEGIN_DECLS

typedef struct gt_graph gt_graph;

/* A step, such as forward, backward and the optimiser. It runs in a scope of its own, and gives a
 * result or GT_NONE. Its inputs are tensors that outlive the graph, and gt_write gives them new
 * values between runs. It must make the same calls every time. It may not read on the host, copy
 * from it, set the learning rate or the seed, or use gradients left from before it: on either
 * device, each of those is an error that names the call. */
typedef gt_tensor (*gt_step_function)(void *context);

/* Local. */
gt_graph *gt_graph_create(gt_step_function step, void *context);

/* Runs the step, and gives a copy of its result that needs no gradient. On a GPU the first run is
 * eager, the second is captured, and later ones replay that with new random numbers. On the CPU the
 * step simply runs.
 * @python gestalt.capture */
gt_tensor gt_graph_run(gt_graph *graph);

/* gt_finalize destroys any that are left. */
void gt_graph_destroy(gt_graph *graph);

GT_END_DECLS
#endif
