/* From a file to a normalised image: every random choice is drawn first, and then carried out. */
#ifndef DATA_IMAGES_RECIPE_H
#define DATA_IMAGES_RECIPE_H

#include "data/images/decode.h"
#include "data/images/rand_augment.h"
#include "data/images/transforms.h"
#include "gestalt/images.h"

/* The loader's options, with every default filled in. */
typedef gt_image_loader_options recipe;

/* Raises an error that names the option if one is out of range. */
bool recipe_read(const char *caller, recipe *r, const gt_image_loader_options *options);

enum { AUGMENTS_PER_IMAGE = 2 };

/* The random choices for one image, in the order in which they are carried out. */
typedef struct choices {
  region crop;
  resize_axis across, down;
  bool flip;
  augment augments[AUGMENTS_PER_IMAGE];
  region erased; /* may be empty */
} choices;

choices recipe_choose(const recipe *r, int width, int height, chance *c);

/* One worker's memory. It needs no setting up beyond zeroing. */
typedef struct workbench {
  image_file file;
  buffer resized, scratch;
} workbench;

/* Fills [3, resolution, resolution], or gives false and leaves the cause in `w->file.problem`. */
bool recipe_prepare(const recipe *r, const char *path, chance c, workbench *w, float *result);
void workbench_release(workbench *w);

#endif
