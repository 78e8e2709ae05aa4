/* Saving and loading named tensors as safetensors files.
 *
 * Every function is collective unless it says "local". A file error on any rank is raised on all of
 * them. In a dry run nothing is written. docs/checkpoints.md gives the format. */
#ifndef GESTALT_WEIGHTS_H
#define GESTALT_WEIGHTS_H

#include "gestalt/model.h"

GT_BEGIN_DECLS

typedef struct gt_named_tensor {
  const char *name; /* UTF-8 */
  gt_tensor tensor;
} gt_named_tensor;

typedef struct gt_save_options {
  size_t size;
  gt_dtype dtype;     /* that floating-point tensors are written in; by default, their own */
  int64_t file_bytes; /* of tensors in one file of a set, unless it has only one: 5 GB */
  /* Makes the call local: this rank writes its own local tensors, as one file of any name. */
  bool alone;
  int64_t keep; /* how many saves a set's folder keeps, as for gt_checkpoint_keep */
} gt_save_options;

/* Writes whole tensors, and replaces what was there atomically. A path that ends in ".safetensors"
 * is one file, which rank 0 writes a tensor at a time. Any other is the folder of a set, which the
 * ranks write together. Of a local tensor, rank 0's value is saved. A folder that another job
 * is saving to is refused.
 * @python gestalt.save */
bool gt_save(const char *path, const gt_named_tensor *tensors, int count,
             const gt_save_options *options);
/* The same for its parameters and buffers. */
bool gt_model_save(const gt_model *model, const char *path, const gt_save_options *options);

/* The names, shapes and places of stored tensors. */
typedef struct gt_weights gt_weights;

/* Checks the headers of a safetensors file, of the set that an index file lists, or of a folder
 * that has model.safetensors.index.json or model.safetensors, as a checkpoint's does, or else one
 * variant such as model.fp16.safetensors. A name is also found after torch.compile's "_orig_mod.".
 * @python gestalt.load */
gt_weights *gt_weights_open(const char *path);
/* Local, as is every use of what it gives, which can fill only local tensors.
 * @python gestalt.load */
gt_weights *gt_weights_open_alone(const char *path);
/* Local. Accepts NULL. */
void gt_weights_close(gt_weights *weights);

/* Local. The names are sorted, and last until gt_weights_close. */
int gt_weights_count(const gt_weights *weights);
const char *gt_weights_name(const gt_weights *weights, int index);
/* Local. Gives false, with no error, if nothing has that name. Either output may be NULL. A dtype
 * that Gestalt lacks is given as GT_DTYPE_DEFAULT. */
bool gt_weights_find(const gt_weights *weights, const char *name, gt_shape *shape, gt_dtype *dtype);
/* Local. The same for one of a checkpoint's variables, whether it is an integer or a real. */
bool gt_weights_find_variable(const gt_weights *weights, const char *name, double *value);

/* A new tensor, by default in the stored dtype. Each rank reads only its own shard, and its share
 * of what must be read to verify the checksums.
 * @python gestalt.load */
gt_tensor gt_weights_read(const gt_weights *weights, const char *name, gt_dtype dtype,
                          gt_layout layout);

/* Where the tensors whose names match `name` are stored, and how. Each * in `name` matches any
 * text, and stands for that text in `stored`, in order:
 *
 *   {"blocks.*.up.weight", "h.*.mlp.c_fc.weight", .order = {2, {1, 0}}}
 *
 * The stored tensor's dimensions are split to give `view`, put in `order` as by gt_permute, and
 * merged again to give the tensor's shape. Without a view they are neither split nor merged. */
typedef struct gt_weight_rule {
  const char *name, *stored;
  gt_shape view; /* optional */
  gt_dims order; /* optional */
} gt_weight_rule;

typedef struct gt_load_options {
  size_t size;
  /* A tensor follows the first rule that leads to a stored one, or failing that, its own name.
   * Several tensors may come from one, as tied weights do. */
  const gt_weight_rule *rules;
  int rule_count;
  bool allow_missing; /* leave a tensor as it is if it is not stored */
  bool refuse_unused; /* a stored tensor that nothing comes from is an error */
} gt_load_options;

/* Overwrites tensors, converting to their dtypes. Missing and misshapen tensors are listed, and the
 * ranks share the work of verifying checksums, before anything changes. Each rank then reads only
 * its own shards. A parameter may be only declared, and gt_model_initialize then leaves it alone.
 * @python gestalt.load_into */
bool gt_weights_load(const gt_weights *weights, const gt_named_tensor *tensors, int count,
                     const gt_load_options *options);
/* The same for its parameters and buffers. */
bool gt_model_load(gt_model *model, const gt_weights *weights, const gt_load_options *options);

GT_END_DECLS
#endif
