/* The lineages (engine/lineage.h) of what a graph's step reads and writes, taken from its log. */
#ifndef ENGINE_GRAPH_STEP_LINEAGE_H
#define ENGINE_GRAPH_STEP_LINEAGE_H

#include "engine/graph/step_log.h"
#include "engine/random.h"

/* A hash of what the step was given: its tensors as they were before it, and the global random
 * stream, if it `draws` from that. */
uint64_t step_input_lineage(const step_log *log, const random_streams *before, bool draws);
/* A hash of what the step has left: its writes, its gradients and its result, which may be NULL. */
uint64_t step_output_lineage(const step_log *log, const tensor *result);
/* Gives all of those lineages that follow from `run` and from their own before the step. */
void step_set_lineages(const step_log *log, tensor *result, uint64_t run);

#endif
