/* The rest of the interface is in gestalt/graph.h. */
#ifndef ENGINE_GRAPH_GRAPH_H
#define ENGINE_GRAPH_GRAPH_H

void graphs_destroy_all(void);

#endif
