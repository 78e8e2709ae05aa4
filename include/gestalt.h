/* Gestalt: write a program once for whole tensors, and run it on any number of CPUs or GPUs.
 *
 * Collective calls. A function that takes or makes a global tensor is collective unless its comment
 * says "local": every rank calls it, in the same order and with the same arguments, also the ranks
 * outside the tensor's placement. It communicates only where the layouts need that.
 *
 * Ownership. A function that gives a gt_tensor gives a new handle, owned by the innermost scope
 * (gestalt/tensor.h), unless its comment says otherwise. None takes over a handle that it is given.
 *
 * Threads. Call Gestalt from one thread, the one that called gt_init. Code that changes that
 * thread's current CUDA device must change it back before the next call.
 *
 * Tags. A comment may end in a line of tags. `@op` gives an op's autocast policy, and `@python` the
 * call that does the same in Python. */
#ifndef GESTALT_H
#define GESTALT_H

#include "gestalt/activation.h"
#include "gestalt/attention.h"
#include "gestalt/autocast.h"
#include "gestalt/autograd.h"
#include "gestalt/balancing.h"
#include "gestalt/batch_norm.h"
#include "gestalt/boxing.h"
#include "gestalt/checkpoint.h"
#include "gestalt/convolution.h"
#include "gestalt/creation.h"
#include "gestalt/custom_op.h"
#include "gestalt/elementwise.h"
#include "gestalt/error.h"
#include "gestalt/experts.h"
#include "gestalt/functional.h"
#include "gestalt/graph.h"
#include "gestalt/images.h"
#include "gestalt/indexing.h"
#include "gestalt/interop.h"
#include "gestalt/job.h"
#include "gestalt/losses.h"
#include "gestalt/meta.h"
#include "gestalt/model.h"
#include "gestalt/numeric.h"
#include "gestalt/optimizer.h"
#include "gestalt/pipeline.h"
#include "gestalt/placement.h"
#include "gestalt/planning.h"
#include "gestalt/pooling.h"
#include "gestalt/products.h"
#include "gestalt/reduction.h"
#include "gestalt/sampling.h"
#include "gestalt/shaping.h"
#include "gestalt/show.h"
#include "gestalt/sorting.h"
#include "gestalt/tensor.h"
#include "gestalt/tokens.h"
#include "gestalt/transcendental.h"
#include "gestalt/types.h"
#include "gestalt/weights.h"
#include "gestalt/windows.h"

#endif
