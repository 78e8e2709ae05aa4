/* Batches of images from a folder, as global tensors. docs/images.md has the details. */
#ifndef GESTALT_IMAGES_H
#define GESTALT_IMAGES_H

#include "gestalt/tensor.h"

GT_BEGIN_DECLS

/* The images under a folder that has a subfolder for each class. Classes and images are
 * numbered in the order of their names. These functions are local. */
typedef struct gt_image_folder gt_image_folder;

typedef struct gt_image_folder_options {
  size_t size;
  /* Takes this one's classes and their numbers, as a test set that may lack some classes should. */
  const gt_image_folder *classes_from;
} gt_image_folder_options;

/* @python data.ImageLoader */
gt_image_folder *gt_image_folder_open(const char *path, const gt_image_folder_options *options);
/* After its loaders are destroyed. Accepts NULL. */
void gt_image_folder_close(gt_image_folder *folder);

int64_t gt_image_folder_count(const gt_image_folder *folder);
int64_t gt_image_folder_class_count(const gt_image_folder *folder);
/* The folder owns these texts. */
const char *gt_image_folder_file(const gt_image_folder *folder, int64_t index);
const char *gt_image_folder_class(const gt_image_folder *folder, int64_t label);

/* Goes through a folder epoch after epoch, while threads prepare the next batches. What it gives
 * depends on the seed and not on the layout or the workers. Each rank decodes only its own rows. */
typedef struct gt_image_loader gt_image_loader;

typedef struct gt_image_loader_options {
  size_t size;
  int64_t batch;      /* 32, over all ranks; an epoch's last batch has what is left */
  int64_t resolution; /* 224, the height and width that images are given */
  uint64_t seed;
  bool shuffle;       /* a new order in each epoch */
  bool augment;       /* the training recipe, in place of a resize and a centre crop */
  bool skip_corrupt;  /* name an unusable file on stderr and leave it out, in place of an error */
  int64_t max_pixels; /* 100 million; a larger image is unusable, and is never decoded */
  int workers;        /* threads on this rank; its share of the host's cores, up to 16 */
  int prefetch;       /* 3 batches */

  /* For red, green and blue in [0, 1]. A triple that is all zero means ImageNet's. */
  double mean[3], deviation[3];
  /* Without `augment`: */
  double crop_fraction; /* 0.875 of the shorter side */
  /* With it. GT_ZERO turns off a step that has a probability. */
  double min_crop_area;            /* 0.08 of the image */
  double flip_probability;         /* 0.5 */
  double rand_augment_probability; /* 0.5 for each of two operations */
  double rand_augment_magnitude;   /* 9 out of 10 */
  double erase_probability;        /* 0.25 */

  bool upright; /* turn a JPEG as its EXIF orientation says, before all else */
} gt_image_loader_options;

/* Collective, and checks that all ranks see the same files. Each axis of the layout is S(0) or B.
 * @python data.ImageLoader */
gt_image_loader *gt_image_loader_create(const gt_image_folder *folder, gt_layout layout,
                                        const gt_image_loader_options *options);
/* Local. Accepts NULL. */
void gt_image_loader_destroy(gt_image_loader *loader);

typedef struct gt_image_batch {
  gt_tensor images;  /* f32 [N, 3, resolution, resolution], normalised */
  gt_tensor labels;  /* i64 [N] */
  gt_tensor indices; /* i64 [N], for gt_image_folder_file */
  int64_t epoch;     /* counting from 0 */
  bool ends_epoch;
} gt_image_batch;

/* Collective. Waits for the workers but not for the GPU. It communicates only with `skip_corrupt`,
 * which can leave N as low as 0. The images are null if it fails.
 * @python data.ImageLoader */
gt_image_batch gt_image_loader_next(gt_image_loader *loader);

/* Local. How many files the batches so far have covered, over all epochs: what a checkpoint keeps.
 */
int64_t gt_image_loader_position(const gt_image_loader *loader);
/* Collective, with no communication. Goes on from there, even with another layout or batch size.
 * @python data.ImageLoader.position */
bool gt_image_loader_seek(gt_image_loader *loader, int64_t position);

/* Collective, with no communication. One file as a loader would give it, in a batch of one: f32
 * [1, 3, resolution, resolution]. Every rank reads the file.
 * @python data.read_image */
gt_tensor gt_image_read(const char *path, gt_layout layout, const gt_image_loader_options *options);

GT_END_DECLS
#endif
