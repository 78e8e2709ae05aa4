/* Operations on images, each defined by what Pillow's operation of that name gives. All are exact
 * but the warp, which may differ by one level. `scratch` is for a function's own use. */
#ifndef DATA_IMAGES_TRANSFORMS_H
#define DATA_IMAGES_TRANSFORMS_H

#include "data/images/image.h"

/* One direction of a resize. The image is scaled to `resized` pixels, and the result begins at
 * pixel `first` of those. */
typedef struct resize_axis {
  int64_t resized, first;
} resize_axis;

/* Bicubic and antialiased. Only what `to` has room for is computed. `flip` then mirrors that. */
void image_resize(const image *to, const image *from, resize_axis across, resize_axis down,
                  bool flip, buffer *scratch);

/* The rest work in place. */

/* The point (x, y) takes the colour at (m[0] x + m[1] y + m[2], m[3] x + m[4] y + m[5]), by bicubic
 * interpolation, or `fill` if that lies outside. */
void image_warp(const image *i, const double m[6], pixel fill, buffer *scratch);
/* Anticlockwise about the centre. */
void image_rotate(const image *i, double degrees, pixel fill, buffer *scratch);

void image_auto_contrast(const image *i);
void image_equalize(const image *i);
void image_posterize(const image *i, int bits);
/* Inverts the levels from `threshold` up. */
void image_solarize(const image *i, int threshold);
/* Adds to the lower half of the levels. */
void image_solarize_add(const image *i, int amount);

/* A factor of 1 changes nothing, and 0 gives black, flat grey, greyscale or a blurred image. */
void image_brightness(const image *i, float factor);
void image_contrast(const image *i, float factor);
void image_color(const image *i, float factor);
void image_sharpness(const image *i, float factor, buffer *scratch);

#endif
