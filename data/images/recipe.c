#include "data/images/recipe.h"

#include <stdlib.h>

enum { ATTEMPTS = 10 };
static const double WIDEST_CROP = 4.0 / 3;
static const double WIDEST_ERASED = 1 / 0.3, LEAST_ERASED = 0.02, MOST_ERASED = 1.0 / 3;

/* A rectangle whose share of the area, and the logarithm of whose aspect ratio, are uniform. It is
 * at least `spare` smaller than the image each way. It is empty if no attempt fits. */
static region draw_region(chance *c, int width, int height, double least, double most,
                          double widest, int spare) {
  for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
    double area = chance_uniform(c, least, most) * width * height;
    double aspect = exp(chance_uniform(c, -log(widest), log(widest)));
    region r = {.width = (int)lrint(sqrt(area * aspect)),
                .height = (int)lrint(sqrt(area / aspect))};
    if (r.width < 1 || r.height < 1 || r.width > width - spare || r.height > height - spare)
      continue;
    r.left = chance_below(c, width - r.width + 1);
    r.top = chance_below(c, height - r.height + 1);
    return r;
  }
  return (region){0};
}

static region draw_crop(chance *c, int width, int height, double least_area) {
  region r = draw_region(c, width, height, least_area, 1, WIDEST_CROP, 0);
  if (r.width)
    return r;
  r.width = (int)fmin(width, rint(height * WIDEST_CROP));
  r.height = (int)fmin(height, rint(width * WIDEST_CROP));
  r.left = (width - r.width) / 2;
  r.top = (height - r.height) / 2;
  return r;
}

static resize_axis centred(const recipe *r, int length, int shorter) {
  int64_t resized = (int64_t)((double)r->resolution / r->crop_fraction) * length / shorter;
  return (resize_axis){resized, llrint((double)(resized - r->resolution) / 2)};
}

choices recipe_choose(const recipe *r, int width, int height, chance *c) {
  int shorter = width < height ? width : height;
  if (!r->augment)
    return (choices){
        {0, 0, width, height}, centred(r, width, shorter), centred(r, height, shorter)};
  choices chosen = {.across = {r->resolution, 0}, .down = {r->resolution, 0}};
  chosen.crop = draw_crop(c, width, height, r->min_crop_area);
  chosen.flip = chance_uniform(c, 0, 1) < r->flip_probability;
  for (int i = 0; i < AUGMENTS_PER_IMAGE; i++)
    chosen.augments[i] = augment_draw(c, r->rand_augment_probability, r->rand_augment_magnitude);
  int side = (int)r->resolution;
  if (chance_uniform(c, 0, 1) < r->erase_probability)
    chosen.erased = draw_region(c, side, side, LEAST_ERASED, MOST_ERASED, WIDEST_ERASED, 1);
  return chosen;
}

VECTORISED static void normalise(float *restrict plane, const pixel *pixels, int64_t count,
                                 int channel, double mean, double deviation) {
  float scale = (float)(1 / (255 * deviation));
  float offset = (float)(mean / deviation);
  for (int64_t i = 0; i < count; i++)
    plane[i] = (float)channel_of(pixels[i], channel) * scale - offset;
}

static void erase(float *plane, int64_t side, region erased, chance *c) {
  float noise[2];
  for (int y = 0; y < erased.height; y++)
    for (int x = 0; x < erased.width; x++) {
      if (x % 2 == 0)
        chance_normals(c, noise);
      plane[(erased.top + y) * side + erased.left + x] = noise[x % 2];
    }
}

static int mean_level(const recipe *r, int channel) {
  return clip_level((int)lrint(255 * r->mean[channel]));
}

bool recipe_prepare(const recipe *r, const char *path, chance c, workbench *w, float *result) {
  w->file.upright = r->upright;
  if (!image_file_read(&w->file, path, r->max_pixels))
    return false;
  choices chosen = recipe_choose(r, w->file.width, w->file.height, &c);
  image crop;
  if (!image_file_decode(&w->file, chosen.crop, &crop))
    return false;
  image resized = image_in(&w->resized, (int)r->resolution, (int)r->resolution);
  image_resize(&resized, &crop, chosen.across, chosen.down, chosen.flip, &w->scratch);
  pixel fill = pixel_of(mean_level(r, 0), mean_level(r, 1), mean_level(r, 2));
  for (int i = 0; i < AUGMENTS_PER_IMAGE; i++)
    augment_apply(chosen.augments[i], &resized, fill, &w->scratch);
  int64_t area = r->resolution * r->resolution;
  for (int channel = 0; channel < CHANNELS; channel++, result += area) {
    normalise(result, resized.pixels, area, channel, r->mean[channel], r->deviation[channel]);
    erase(result, r->resolution, chosen.erased, &c);
  }
  return true;
}

void workbench_release(workbench *w) {
  image_file_release(&w->file);
  free(w->resized.data);
  free(w->scratch.data);
}
