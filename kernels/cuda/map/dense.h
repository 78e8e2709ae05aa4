#ifndef KERNELS_CUDA_MAP_DENSE_H
#define KERNELS_CUDA_MAP_DENSE_H

#include "kernels/map.h"

/* Runs the map with a kernel made for its function and dtypes, and says whether there was one.
 * `arrays` stand in for those of `args`: the output and then the operands, coalesced, with at most
 * 2^30 elements. A constant's has no data. */
bool map_dense(const map_args *args, const array *arrays);

#endif
