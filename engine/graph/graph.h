/* The rest of the interface is in gestalt/graph.h. */
#ifndef ENGINE_GRAPH_GRAPH_H
#define ENGINE_GRAPH_GRAPH_H

#include "engine/tensor.h"

void graphs_destroy_all(void);

/* For a change to what a step launches. If any step has used `t`, every graph runs eagerly once
 * more, and is then captured anew. It is all of them because a rank that captured nothing has no
 * log to consult, and the ranks must agree. Not for use within a step. */
void graphs_restart_if_used(const tensor *t);

#endif
