#include "data/images/rand_augment.h"

#include "data/images/transforms.h"

static const double MAGNITUDE_DEVIATION = 0.5;

augment augment_draw(chance *c, double probability, double magnitude) {
  if (chance_uniform(c, 0, 1) >= probability)
    return (augment){AUGMENT_NOTHING, 0};
  augment_kind kind = (augment_kind)(1 + chance_below(c, AUGMENT_KINDS - 1));
  float noise[2];
  chance_normals(c, noise);
  double strength = fmin(fmax((magnitude + MAGNITUDE_DEVIATION * noise[0]) / MOST_MAGNITUDE, 0), 1);
  return (augment){kind, chance_below(c, 2) ? strength : -strength};
}

void augment_apply(augment a, const image *i, pixel fill, buffer *scratch) {
  double amount = fabs(a.strength);
  float factor = (float)fmax(0.1, 1 + 0.9 * a.strength);
  double shear = 0.3 * a.strength;
  double shift = 0.45 * a.strength;
  switch (a.kind) {
  case AUGMENT_AUTO_CONTRAST:
    image_auto_contrast(i);
    break;
  case AUGMENT_EQUALIZE:
    image_equalize(i);
    break;
  case AUGMENT_INVERT:
    image_solarize(i, 0);
    break;
  case AUGMENT_POSTERIZE:
    image_posterize(i, 4 - (int)(4 * amount));
    break;
  case AUGMENT_SOLARIZE:
    image_solarize(i, LEVELS - (int)(LEVELS * amount));
    break;
  case AUGMENT_SOLARIZE_ADD:
    image_solarize_add(i, (int)(110 * amount));
    break;
  case AUGMENT_COLOR:
    image_color(i, factor);
    break;
  case AUGMENT_CONTRAST:
    image_contrast(i, factor);
    break;
  case AUGMENT_BRIGHTNESS:
    image_brightness(i, factor);
    break;
  case AUGMENT_SHARPNESS:
    image_sharpness(i, factor, scratch);
    break;
  case AUGMENT_ROTATE:
    image_rotate(i, 30 * a.strength, fill, scratch);
    break;
  case AUGMENT_SHEAR_X:
    image_warp(i, (double[]){1, shear, 0, 0, 1, 0}, fill, scratch);
    break;
  case AUGMENT_SHEAR_Y:
    image_warp(i, (double[]){1, 0, 0, shear, 1, 0}, fill, scratch);
    break;
  case AUGMENT_TRANSLATE_X:
    image_warp(i, (double[]){1, 0, shift * i->width, 0, 1, 0}, fill, scratch);
    break;
  case AUGMENT_TRANSLATE_Y:
    image_warp(i, (double[]){1, 0, 0, 0, 1, shift * i->height}, fill, scratch);
    break;
  default:
    break;
  }
}
