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
