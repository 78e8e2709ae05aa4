/* The folders that --images names, and their loaders. */
#ifndef EXAMPLES_RESNET_DATASET_H
#define EXAMPLES_RESNET_DATASET_H

#include "examples/resnet/flags.h"

typedef struct dataset {
  gt_image_folder *training; /* NULL with --eval */
  gt_image_folder *held_out; /* NULL if training has none */
  int64_t classes;
} dataset;

dataset dataset_open(const flags *f);
void dataset_close(dataset *d);

gt_image_loader *training_loader(const dataset *d, const flags *f);
gt_image_loader *held_out_loader(const dataset *d, const flags *f);

#endif
