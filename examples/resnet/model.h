/* ResNet-18 and ResNet-50, with the parameter names that torchvision and timm share. */
#ifndef EXAMPLES_RESNET_MODEL_H
#define EXAMPLES_RESNET_MODEL_H

#include <gestalt.h>

typedef struct resnet_config {
  int depth; /* 18 or 50 */
  int64_t classes;
  bool per_shard_statistics; /* each rank normalises its own images, as under PyTorch's DDP */
  gt_sharding zero;
} resnet_config;

/* A convolution with no bias, and the batch norm after it. */
typedef struct resnet_unit {
  gt_tensor weight;
  gt_batch_norm_layer norm;
  int64_t stride, padding;
} resnet_unit;

enum { RESNET_MOST_UNITS = 3, RESNET_MOST_BLOCKS = 16 };

typedef struct resnet_block {
  resnet_unit units[RESNET_MOST_UNITS];
  int unit_count;
  bool projects; /* the shortcut changes the shape, by way of `projection` */
  resnet_unit projection;
} resnet_block;

typedef struct resnet {
  resnet_config config;
  gt_model *model;
  resnet_unit stem;
  resnet_block blocks[RESNET_MOST_BLOCKS];
  int block_count;
  gt_layer classifier;
} resnet;

/* Its parameters are B on the placement, and initialised. NULL after an error. */
resnet *resnet_create(gt_placement placement, const resnet_config *config);
void resnet_destroy(resnet *net);

/* From images [N, 3, H, W] to logits [N, classes]. Training updates the running statistics. */
gt_tensor resnet_forward(const resnet *net, gt_tensor images, bool training);

#endif
