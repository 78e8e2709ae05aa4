/* stb_image is compiled here, for this format alone. */
#include "data/images/decode.h"

#ifdef GESTALT_WITH_BMP
#define STB_IMAGE_IMPLEMENTATION
#define STB_IMAGE_STATIC
#define STBI_ONLY_BMP
#define STBI_NO_STDIO
#define STBI_NO_LINEAR
#define STBI_NO_FAILURE_STRINGS
#pragma GCC diagnostic ignored "-Wunused-function" /* it declares the other formats' too */
#include <stb_image.h>

/* Past the end of a file the decoder reads zeros, and does not say so. */
typedef struct bmp_source {
  const image_file *file;
  size_t offset;
  bool ran_out;
} bmp_source;

static int read_bytes(void *context, char *to, int wanted) {
  bmp_source *s = context;
  const size_t left = s->offset < s->file->length ? s->file->length - s->offset : 0;
  const size_t count = left < (size_t)wanted ? left : (size_t)wanted;
  if (count)
    memcpy(to, (const char *)s->file->contents.data + s->offset, count);
  s->offset += count;
  s->ran_out |= !count;
  return (int)count;
}

static void skip_bytes(void *context, int count) {
  ((bmp_source *)context)->offset += (size_t)count;
}

static int is_at_end(void *context) {
  const bmp_source *s = context;
  return s->offset >= s->file->length;
}

static const stbi_io_callbacks CALLBACKS = {read_bytes, skip_bytes, is_at_end};

/* A negative height means that the top row comes first. */
bool recognise_bmp(image_file *f) {
  int height = 0;
  if (!stbi_info_from_callbacks(&CALLBACKS, &(bmp_source){f}, &f->stored_width, &height, NULL))
    return false;
  f->stored_height = height < 0 && height > INT_MIN ? -height : height;
  return true;
}

bool decode_bmp(image_file *f, region part, image *result) {
  bmp_source source = {f};
  image whole = {0};
  whole.pixels = (pixel *)stbi_load_from_callbacks(&CALLBACKS, &source, &whole.width, &whole.height,
                                                   NULL, sizeof(pixel));
  whole.stride = whole.width;
  const bool done = whole.pixels && !source.ran_out;
  if (done) {
    const image crop = image_crop(&whole, part);
    *result = image_turn(&f->decoded, &crop, AS_STORED);
  }
  stbi_image_free(whole.pixels);
  return done || image_file_refuse(f, "the BMP decoder finds it truncated or damaged");
}
#endif
