/* User-defined ops. An op declares its factors, and then works on every layout. */
#ifndef GESTALT_CUSTOM_OP_H
#define GESTALT_CUSTOM_OP_H

#include "gestalt/autocast.h"
#include "gestalt/interop.h"

GT_BEGIN_DECLS

#define GT_MAX_OP_INPUTS 12
#define GT_MAX_OP_OUTPUTS 4
#define GT_MAX_OP_ATTRIBUTE_BYTES 256

/* What a kernel is given: dense shards, and outputs to fill completely. A sum over an empty shard
 * must write zeros. On a GPU it launches on `stream`, a cudaStream_t. */
typedef struct gt_kernel_call {
  const gt_shard *in, *out;
  const void *attributes;
  void *stream;
} gt_kernel_call;

/* What an op is given that computes with other ops: local tensors, which are this rank's parts. It
 * runs in a scope of its own, with autocast off, and may not write to them. They need no gradient,
 * and it is an error if an output needs one, through some tensor that is not an input. */
typedef struct gt_parts_call {
  const gt_tensor *in;
  int input_count;
  const gt_shape *offset; /* where each input's part starts in its whole tensor */
  gt_tensor *out;         /* to be set, each to a local tensor of the shape that the factors give */
  const void *attributes;
} gt_parts_call;

/* What a gradient is given. It is written with ops on whole tensors, inside a scope of its own. */
typedef struct gt_gradient_call {
  const gt_tensor *in, *out;
  const gt_tensor *out_gradient; /* GT_NONE for an output that nothing used */
  const bool *needed;            /* for each input */
  gt_tensor *in_gradient;        /* to be set where needed, with the input's shape; unset is zero */
  const void *attributes;
} gt_gradient_call;

typedef struct gt_op_options {
  size_t size;
  const char *name;
  /* A letter for each dimension, as in an einsum: "...mk,...kn->...mn". Dimensions with one letter
   * have one size, "..." broadcasts, and the outputs' shapes follow. A mesh axis may split any
   * letter. An output without that letter is then summed over the ranks. */
  const char *factors;
  /* The letters that the kernel needs whole, such as those that it normalises over. */
  const char *whole;
  /* The groups of inputs that the op is linear in, by position: "01" for a sum, "0|1" for a
   * product. A partial sum passes through a group without being reduced. */
  const char *linear;
  gt_autocast_policy autocast;
  gt_dtype dtype;         /* of the outputs; by default that of the first input */
  size_t attribute_bytes; /* the size of the attributes that each call carries */
  void (*cpu)(const gt_kernel_call *call);
  void (*cuda)(const gt_kernel_call *call);       /* one of the two kernels may be NULL */
  void (*gradient)(const gt_gradient_call *call); /* with NULL, backward through it is an error */
  void (*on_parts)(const gt_parts_call *call);    /* in place of both kernels */
} gt_op_options;

typedef struct gt_op gt_op;

/* Local. The strings are copied, and the op lasts until gt_finalize. */
const gt_op *gt_op_define(const gt_op_options *options);

/* `inputs` and `outputs` have as many elements as the factors say. Float inputs are promoted to
 * one dtype. */
bool gt_op_apply(const gt_op *op, const gt_tensor *inputs, const void *attributes,
                 gt_tensor *outputs);

GT_END_DECLS
#endif
