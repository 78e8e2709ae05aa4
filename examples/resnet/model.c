#include "examples/resnet/model.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { STAGES = 4, COLOURS = 3, STEM_CHANNELS = 64, BOTTLENECK_EXPANSION = 4, NAME_BYTES = 64 };

typedef struct unit_shape {
  int64_t in, out, size, stride;
} unit_shape;

/* He's initialisation, which keeps the variance of the gradients. */
static resnet_unit declare_unit(gt_model *model, unit_shape shape, const char *prefix,
                                const char *convolution, const char *norm) {
  gt_initializer he = {.deviation = sqrt(2 / (double)(shape.out * shape.size * shape.size))};
  resnet_unit unit = {.stride = shape.stride, .padding = shape.size / 2};
  unit.weight = gt_model_parameter(model, GT_SHAPE(shape.out, shape.in, shape.size, shape.size), he,
                                   "%s%s.weight", prefix, convolution);
  unit.norm = gt_model_batch_norm(model, shape.out, "%s%s", prefix, norm);
  return unit;
}

/* Gives the block's output channels. A bottleneck has its stride in the 3 by 3 convolution. */
static int64_t declare_block(resnet *net, const char *prefix, int64_t in, int64_t width,
                             int64_t stride) {
  static const char *const convolutions[] = {"conv1", "conv2", "conv3"};
  static const char *const norms[] = {"bn1", "bn2", "bn3"};
  const bool narrows = net->config.depth == 50;
  const int64_t out = narrows ? width * BOTTLENECK_EXPANSION : width;
  const unit_shape basic[RESNET_MOST_UNITS] = {{in, width, 3, stride}, {width, out, 3, 1}};
  const unit_shape bottleneck[] = {
      {in, width, 1, 1}, {width, width, 3, stride}, {width, out, 1, 1}};
  resnet_block *block = &net->blocks[net->block_count++];
  block->unit_count = narrows ? 3 : 2;
  for (int i = 0; i < block->unit_count; i++)
    block->units[i] = declare_unit(net->model, narrows ? bottleneck[i] : basic[i], prefix,
                                   convolutions[i], norms[i]);
  block->projects = in != out || stride > 1;
  if (block->projects)
    block->projection = declare_unit(net->model, (unit_shape){in, out, 1, stride}, prefix,
                                     "downsample.0", "downsample.1");
  return out;
}

static void declare_layers(resnet *net) {
  static const int blocks_of_18[STAGES] = {2, 2, 2, 2};
  static const int blocks_of_50[STAGES] = {3, 4, 6, 3};
  const int *blocks = net->config.depth == 50 ? blocks_of_50 : blocks_of_18;
  int64_t channels = STEM_CHANNELS;
  net->stem = declare_unit(net->model, (unit_shape){COLOURS, channels, 7, 2}, "", "conv1", "bn1");
  for (int stage = 0; stage < STAGES; stage++) {
    for (int i = 0; i < blocks[stage]; i++) {
      char prefix[NAME_BYTES];
      snprintf(prefix, sizeof prefix, "layer%d.%d.", stage + 1, i);
      channels = declare_block(net, prefix, channels, (int64_t)STEM_CHANNELS << stage,
                               stage > 0 && i == 0 ? 2 : 1);
    }
  }
  net->classifier = gt_model_linear(net->model, channels, net->config.classes, 0.01, "fc");
}

resnet *resnet_create(gt_placement placement, const resnet_config *config) {
  if (config->depth != 18 && config->depth != 50) {
    gt_fail("a ResNet has a depth of 18 or 50, not %d", config->depth);
    return NULL;
  }
  resnet *net = calloc(1, sizeof *net);
  if (!net) {
    gt_fail("there is no memory for a ResNet");
    return NULL;
  }
  net->config = *config;
  net->model = gt_model_create(placement);
  declare_layers(net);
  /* As partial sums, the ranks' running statistics are added up only when they are read. */
  gt_layout partial = gt_layout_broadcast(placement);
  partial.sbp[0] = GT_P;
  if ((!config->per_shard_statistics || gt_model_place(net->model, "*.running_*", partial)) &&
      (!config->zero || gt_model_shard(net->model, "*", 0, config->zero)) &&
      gt_model_initialize(net->model))
    return net;
  resnet_destroy(net);
  return NULL;
}

void resnet_destroy(resnet *net) {
  if (net)
    gt_model_destroy(net->model);
  free(net);
}

static gt_tensor run_unit(const resnet_unit *unit, gt_tensor x, const gt_batch_norm_options *norm) {
  gt_scope scope = gt_scope_begin();
  x = gt_conv2d(x, unit->weight, GT_NONE,
                GT_OPTIONS(gt_conv2d_options, .stride = {unit->stride, unit->stride},
                           .padding = {unit->padding, unit->padding}));
  return gt_scope_return(scope, gt_batch_norm(x, unit->norm, norm));
}

static gt_tensor run_block(const resnet_block *block, gt_tensor x, gt_batch_norm_options norm) {
  gt_scope scope = gt_scope_begin();
  gt_batch_norm_options plain = norm;
  plain.activation = GT_ACTIVATION_NONE;
  gt_tensor branch = x;
  for (int i = 0; i < block->unit_count - 1; i++)
    branch = run_unit(&block->units[i], branch, &norm);
  norm.residual = block->projects ? run_unit(&block->projection, x, &plain) : x;
  return gt_scope_return(scope, run_unit(&block->units[block->unit_count - 1], branch, &norm));
}

gt_tensor resnet_forward(const resnet *net, gt_tensor images, bool training) {
  const gt_batch_norm_options norm = {.size = sizeof norm,
                                      .evaluate = !training,
                                      .per_shard = net->config.per_shard_statistics,
                                      .activation = GT_ACTIVATION_RELU};
  gt_scope scope = gt_scope_begin();
  gt_tensor x = gt_max_pool2d(run_unit(&net->stem, images, &norm), 3, 3,
                              GT_OPTIONS(gt_pool_options, .stride = {2, 2}, .padding = {1, 1}));
  for (int i = 0; i < net->block_count; i++) {
    gt_tensor next = run_block(&net->blocks[i], x, norm);
    gt_release(x);
    x = next;
  }
  x = gt_adaptive_avg_pool2d(x, 1, 1);
  x = gt_reshape(x, GT_SHAPE(gt_size(x, 0), gt_size(x, 1)));
  return gt_scope_return(scope, gt_linear(x, net->classifier.weight, net->classifier.bias));
}
