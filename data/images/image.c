#include "data/images/image.h"

#include "runtime/error.h"

#include <stdlib.h>

void *buffer_reserve(buffer *b, size_t bytes) {
  if (bytes > b->bytes || !b->data) {
    free(b->data);
    b->bytes = bytes + bytes / 4;
    b->data = checked_calloc(b->bytes, 1);
  }
  return b->data;
}

image image_in(buffer *memory, int width, int height) {
  size_t bytes = (size_t)width * (size_t)height * sizeof(pixel);
  return (image){buffer_reserve(memory, bytes), width, height, width};
}

image image_crop(const image *whole, region part) {
  return (image){image_row(whole, part.top) + part.left, part.width, part.height, whole->stride};
}

region region_as_stored(region part, int orientation, int width, int height) {
  static const struct {
    bool across, down;
  } MIRRORS[ORIENTATIONS + 1] = {[2] = {true, false}, [3] = {true, true}, [4] = {false, true},
                                 [6] = {false, true}, [7] = {true, true}, [8] = {true, false}};
  if (orientation >= FIRST_TRANSPOSED)
    part = (region){part.top, part.left, part.height, part.width};
  if (MIRRORS[orientation].across)
    part.left = width - part.left - part.width;
  if (MIRRORS[orientation].down)
    part.top = height - part.top - part.height;
  return part;
}

image image_turn(buffer *memory, const image *stored, int orientation) {
  const image turned = orientation >= FIRST_TRANSPOSED
                           ? image_in(memory, stored->height, stored->width)
                           : image_in(memory, stored->width, stored->height);
  for (int y = 0; y < turned.height; y++)
    for (int x = 0; x < turned.width; x++) {
      const region from =
          region_as_stored((region){x, y, 1, 1}, orientation, stored->width, stored->height);
      image_row(&turned, y)[x] = image_row(stored, from.top)[from.left];
    }
  return turned;
}
