/* A model: named parameters, which are declared, then given layouts, then initialised.
 *
 * So the code of a model knows nothing of ranks, and no rank ever holds more than its shards. */
#ifndef GESTALT_MODEL_H
#define GESTALT_MODEL_H

#include "gestalt/functional.h"

GT_BEGIN_DECLS

typedef struct gt_model gt_model;

/* Parameters are f32, and B on this placement unless gt_model_place says otherwise. */
gt_model *gt_model_create(gt_placement placement);
/* Collective. Also releases the handles of its parameters and buffers. */
void gt_model_destroy(gt_model *model);

/* Values are drawn from a normal distribution. With no deviation, they are all `mean`. */
typedef struct gt_initializer {
  double mean, deviation;
} gt_initializer;

/* Declares a parameter. The model owns the handle, which cannot be used in an op until
 * gt_model_initialize. The name is made as by printf, is unique and UTF-8, and has at most 255
 * bytes. */
gt_tensor gt_model_parameter(gt_model *model, gt_shape shape, gt_initializer initializer,
                             const char *name, ...) GT_PRINTF(4, 5);

/* Declares a buffer: an f32 tensor that needs no gradient, such as a running mean, and starts as
 * `value`. It is named, placed, initialised, saved and loaded as a parameter is, but may be P. */
gt_tensor gt_model_buffer(gt_model *model, gt_shape shape, double value, const char *name, ...)
    GT_PRINTF(4, 5);

/* A named point in the forward pass, where a layout plan may set an activation's layout. */
typedef struct gt_site gt_site;
/* Declares one. The model owns it, and it is named as a parameter is. */
const gt_site *gt_model_site(gt_model *model, const char *name, ...) GT_PRINTF(2, 3);
/* `t` in the site's layout, or as it is if no pattern named the site. A parameter that goes to
 * another placement, as a tied weight does, is sent once each time that it changes, and its
 * gradient comes back once. Treat a parameter's result as a view: do not write it, and apply the
 * site again after the parameter is written. */
gt_tensor gt_site_apply(const gt_site *site, gt_tensor t);
/* The same with no site, for a tied weight that no gt_model declares.
 * @python gestalt.lend */
gt_tensor gt_lend(gt_tensor parameter, gt_layout layout);

/* Gives a layout to the parameters, buffers and sites whose names match a shell pattern, such as
 * "*.up.weight". A later call overrides an earlier one. A pattern that matches nothing is an error.
 * @python gestalt.parallelize */
bool gt_model_place(gt_model *model, const char *pattern, gt_layout layout);

/* Each level of ZeRO also splits what the levels before it do. */
typedef enum gt_sharding {
  GT_SHARD_NOTHING = 0,
  GT_SHARD_STATE = 1,      /* the optimiser's state; a final pass scatters the gradients */
  GT_SHARD_GRADIENTS = 2,  /* reduce-scattered by every backward pass */
  GT_SHARD_PARAMETERS = 3, /* gathered for each use, forward and backward, and then freed */
} gt_sharding;

/* Shards the matching parameters over a mesh axis, if they are B along it. Ops still see the layout
 * that gt_model_place gives, before or after this call; gt_layout_of gives the one that is stored.
 * It costs least if no later axis splits the same parameters.
 * @python gestalt.parallelize */
bool gt_model_shard(gt_model *model, const char *pattern, int axis, gt_sharding level);

typedef struct gt_sharding_options {
  size_t size;
  gt_sharding level; /* GT_SHARD_NOTHING */
  /* Of the mesh, and by default axis 0. A parameter is sharded over those on which it is B, and is
   * replicated along any other. */
  gt_dims axes;
  /* GT_BF16 or GT_F16: gradients travel to their shards in this dtype, and are summed in f32. By
   * default they travel, and are summed, in the parameter's. */
  gt_dtype gradient_dtype;
  /* At level 3, a parameter that has been gathered stays so until any sharded one is written, as by
   * the optimiser. So it is gathered once a step, however many passes that has. */
  bool keep_gathered;
  /* At level 3, a gradient stays whole until the step's last backward pass, as at level 1. So it is
   * scattered once a step. */
  bool keep_gradients;
} gt_sharding_options;

/* As gt_model_shard, with more choices. */
bool gt_model_shard_with(gt_model *model, const char *pattern, const gt_sharding_options *options);

/* For a parameter that no gt_model declares. Gives a new leaf, as gt_parameter does, that ops see
 * in `layout` and that is sharded as by gt_model_shard_with. It has any float dtype. Its value is
 * that of gt_distribute, and goes straight to the shards that are stored.
 * @python gestalt.parallelize */
gt_tensor gt_sharded_parameter(gt_tensor value, gt_layout layout,
                               const gt_sharding_options *options);
/* As gt_parameter, for a `value` that is `original` in another dtype or on another device. If ZeRO
 * shards `original`, it shards the new leaf in the same way, unless their ranks or SBPs differ.
 * @python gestalt.nn.Module.to */
gt_tensor gt_parameter_like(gt_tensor value, gt_tensor original);
/* Local. Lists sharded parameters in the order in which they were made, which should be that of
 * their use, so that each one's gather can start while the one before is in use. */
bool gt_set_gather_order(const gt_tensor *parameters, int count);

/* Makes every declared parameter's shard, in the order of declaration. */
bool gt_model_initialize(gt_model *model);

/* Local. The parameters, in the order of declaration. The model owns the list and the names. */
int gt_model_parameter_count(const gt_model *model);
const gt_tensor *gt_model_parameters(const gt_model *model);
const char *gt_model_parameter_name(const gt_model *model, int index);
/* Local. The same for the buffers. */
int gt_model_buffer_count(const gt_model *model);
const gt_tensor *gt_model_buffers(const gt_model *model);
const char *gt_model_buffer_name(const gt_model *model, int index);

/* The parameters NAME.weight and NAME.bias of a layer. */
typedef struct gt_layer {
  gt_tensor weight, bias;
} gt_layer;

/* For gt_linear: a normal weight [out, in] and a zero bias [out]. */
gt_layer gt_model_linear(gt_model *model, int64_t in, int64_t out, double deviation,
                         const char *name, ...) GT_PRINTF(5, 6);
/* For gt_layer_norm: a weight of ones and a bias of zeros, both [width]. */
gt_layer gt_model_layer_norm(gt_model *model, int64_t width, const char *name, ...) GT_PRINTF(3, 4);

GT_END_DECLS
#endif
