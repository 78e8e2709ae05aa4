/* RandAugment, with the operations and ranges of timm's "rand-m9-mstd0.5-inc1". */
#ifndef DATA_IMAGES_RAND_AUGMENT_H
#define DATA_IMAGES_RAND_AUGMENT_H

#include "data/images/chance.h"
#include "data/images/image.h"

enum { MOST_MAGNITUDE = 10 };

typedef enum augment_kind {
  AUGMENT_NOTHING,
  AUGMENT_AUTO_CONTRAST,
  AUGMENT_EQUALIZE,
  AUGMENT_INVERT,
  AUGMENT_POSTERIZE,
  AUGMENT_SOLARIZE,
  AUGMENT_SOLARIZE_ADD,
  AUGMENT_COLOR,
  AUGMENT_CONTRAST,
  AUGMENT_BRIGHTNESS,
  AUGMENT_SHARPNESS,
  AUGMENT_ROTATE,
  AUGMENT_SHEAR_X,
  AUGMENT_SHEAR_Y,
  AUGMENT_TRANSLATE_X,
  AUGMENT_TRANSLATE_Y,
  AUGMENT_KINDS
} augment_kind;

typedef struct augment {
  augment_kind kind;
  double strength; /* from -1 to 1; a kind that has no direction ignores the sign */
} augment;

augment augment_draw(chance *c, double probability, double magnitude);
/* `fill` is the colour of the pixels that a rotation, shear or translation leaves empty. */
void augment_apply(augment a, const image *i, pixel fill, buffer *scratch);

#endif
