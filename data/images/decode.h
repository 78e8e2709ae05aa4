/* Reading image files as RGB. Workers call these, so they raise no error: one that gives
 * false leaves the cause in `problem`. */
#ifndef DATA_IMAGES_DECODE_H
#define DATA_IMAGES_DECODE_H

#include "data/images/image.h"

#include <stdarg.h>
#include <stdio.h>

enum { PROBLEM_BYTES = 256 };

/* It needs no setting up beyond zeroing, and can be reused for one file after another. */
typedef struct image_file {
  bool upright;      /* set by the caller: a JPEG is turned as its EXIF data says */
  int width, height; /* once it is turned */
  char problem[PROBLEM_BYTES];
  const char *path; /* the caller's, which must last until the file is decoded */
  const struct decoder *decoder;
  int stored_width, stored_height, orientation;
  size_t length;
  buffer contents, decoded, turned;
} image_file;

/* Reads the file and finds its size in pixels. The format is told from the contents, not from the
 * file's name. */
bool image_file_read(image_file *f, const char *path, int64_t max_pixels);
/* Decodes the region `part`. The result is valid until the next file is read. A damaged file is
 * refused even if the damage lies outside `part`. */
bool image_file_decode(image_file *f, region part, image *result);
void image_file_release(image_file *f);

/* Whether this build reads files whose names end as this one's does. */
bool is_named_as_image(const char *name);
bool name_ends_in(const char *name, const char *const *endings);
/* The formats that it reads, as "JPEG, PNG, WebP". */
extern const char IMAGE_FORMATS[];

GT_PRINTF(2, 3) static inline bool image_file_refuse(image_file *f, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(f->problem, sizeof f->problem, format, arguments);
  va_end(arguments);
  return false;
}

/* These are shared by decode.c and formats/ alone. Each library that is optional at build time
 * recognises its own files, and then gives their stored size. */
bool measure_jpeg(image_file *f);
bool decode_jpeg(image_file *f, region part, image *result);
bool measure_png(image_file *f);
bool decode_png(image_file *f, region part, image *result);
bool recognise_webp(image_file *f);
bool decode_webp(image_file *f, region part, image *result);
bool recognise_bmp(image_file *f);
bool decode_bmp(image_file *f, region part, image *result);
bool recognise_tiff(image_file *f);
bool decode_tiff(image_file *f, region part, image *result);
int exif_orientation(const image_file *f);

#endif
