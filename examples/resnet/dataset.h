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
/* The first and the last, which shows whether the parts of a data set were taken for classes. */
void dataset_name_classes(const dataset *d, const flags *f);

gt_image_loader *training_loader(const dataset *d, const flags *f);
gt_image_loader *held_out_loader(const dataset *d, const flags *f);

/* A place in the training images, and enough to tell whether they have changed since. */
typedef struct bookmark {
  int64_t position, images, classes_hash;
} bookmark;

bookmark bookmark_at_start(const dataset *d);
/* Refuses a restored one of other classes. If images were added or removed, it keeps its epoch. */
void bookmark_fit(bookmark *mark, const dataset *d, const flags *f);

#endif
