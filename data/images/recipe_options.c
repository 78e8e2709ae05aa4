#include "data/images/recipe.h"
#include "runtime/device.h"
#include "runtime/error.h"
#include "runtime/options.h"

#include <string.h>

enum { MOST_DEFAULT_WORKERS = 16 };

static void fill_triple(double *triple, const double *fallback) {
  bool given = false;
  for (int c = 0; c < CHANNELS; c++)
    given |= triple[c] != 0 || signbit(triple[c]);
  if (!given)
    memcpy(triple, fallback, CHANNELS * sizeof *triple);
}

static void fill_defaults(recipe *r) {
  r->batch = r->batch ? r->batch : 32;
  r->resolution = r->resolution ? r->resolution : 224;
  r->max_pixels = r->max_pixels ? r->max_pixels : 100000000;
  r->workers = r->workers ? r->workers : (int)fmin(settings.cpu_threads, MOST_DEFAULT_WORKERS);
  r->prefetch = r->prefetch ? r->prefetch : 3;
  fill_triple(r->mean, (const double[]){0.485, 0.456, 0.406});
  fill_triple(r->deviation, (const double[]){0.229, 0.224, 0.225});
  r->crop_fraction = option_or(r->crop_fraction, 0.875);
  r->min_crop_area = option_or(r->min_crop_area, 0.08);
  r->flip_probability = option_or(r->flip_probability, 0.5);
  r->rand_augment_probability = option_or(r->rand_augment_probability, 0.5);
  r->rand_augment_magnitude = option_or(r->rand_augment_magnitude, 9);
  r->erase_probability = option_or(r->erase_probability, 0.25);
}

static bool within(const char *caller, const char *name, double value, double least, double most) {
  return (value >= least && value <= most) ||
         gt_fail("%s: %s is %.15g, and must be from %.15g to %.15g", caller, name, value, least,
                 most);
}

#define WITHIN(field, least, most) within(caller, #field, (double)r->field, least, most)

bool recipe_read(const char *caller, recipe *r, const gt_image_loader_options *options) {
  if (!options_read(caller, r, sizeof *r, options))
    return false;
  fill_defaults(r);
#ifndef GESTALT_WITH_EXIF
  if (r->upright)
    return gt_fail("%s: turning images upright needs a build with libexif", caller);
#endif
  for (int c = 0; c < CHANNELS; c++)
    if (!within(caller, "a mean", r->mean[c], 0, 1) ||
        !within(caller, "a deviation", r->deviation[c], 1e-6, 1e6))
      return false;
  return WITHIN(batch, 1, 1 << 24) && WITHIN(resolution, 1, 1 << 14) &&
         WITHIN(max_pixels, 1, 1e12) && WITHIN(workers, 1, 1024) && WITHIN(prefetch, 1, 1024) &&
         WITHIN(crop_fraction, 0.01, 1) && WITHIN(min_crop_area, 0, 1) &&
         WITHIN(flip_probability, 0, 1) && WITHIN(rand_augment_probability, 0, 1) &&
         WITHIN(rand_augment_magnitude, 0, MOST_MAGNITUDE) && WITHIN(erase_probability, 0, 1);
}
