/* A meta tensor's storage has no bytes. It holds a record of the call that made the value, which
 * refers to the records of that call's inputs. Records never change, so a write gives its base a
 * new storage, and everything that shares or keeps values works on meta tensors as it is. */
#ifndef ENGINE_META_RECORD_H
#define ENGINE_META_RECORD_H

#include "autocast/autocast.h"
#include "engine/op_plan.h"
#include "runtime/list.h"

typedef enum meta_kind {
  META_CONSTANT, /* a tensor that has values */
  META_CAST,
  META_WRITE, /* of the second input into a region of the first; the attributes are its start */
  META_OP,
} meta_kind;

typedef struct meta_call {
  meta_kind kind;
  gt_shape shape;
  gt_dtype dtype;
  tensor *constant;
  const op *op;
  int output;
  autocast_state autocast;
  /* A shard of the result is made from the shards of the inputs' dimensions that have its factor.
   * Along a dimension with none, the result can only be made whole. */
  factor factors[GT_MAX_DIMS], input_factors[MOST_INPUTS][GT_MAX_DIMS];
  _Alignas(max_align_t) char attributes[MOST_ATTRIBUTE_BYTES];
} meta_call;

/* Each makes a meta value from tensors that are meta, or local on the CPU. */
bool meta_record_op(global *made, const op_call *call, const op_plan *plan, tensor *const *inputs,
                    int output);
bool meta_record_cast(global *made, const tensor *source, gt_dtype dtype);
/* Changes `base`, for which tensor_begin_write has been called. */
bool meta_record_write(tensor *base, const tensor *source, const box *region);

typedef struct meta_step {
  meta_call call;
  int inputs[MOST_INPUTS]; /* earlier steps, or -1 */
} meta_step;

/* The calls behind one value, which the last of them makes. */
typedef LIST(meta_step) meta_history;

/* It lasts while the value does, and the caller frees its items. */
meta_history meta_history_of(const global *value);
/* Never 0. It leaves out what meta_history_share and constants can take from one rank. */
uint64_t meta_history_hash(const meta_history *history);
/* Collective, for equal hashes. Gives every rank the random draws and fill values of one. */
void meta_history_share(meta_history *history, int from_rank);

/* Makes the value in a layout on the CPU that is local, or has no P. gt_placement_meta sets it. */
extern gt_tensor (*meta_replay)(const meta_history *history, gt_layout layout);
/* As global_share, but of a meta value it makes the local one that this stands for. */
bool meta_values_of(const global *value, global *made);

/* For the tape, where a value leaves the meta tensors. Its gradient raises an error. */
extern const op FROM_META;

#endif
