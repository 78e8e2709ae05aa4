/* Reading JPEG and PNG files as RGB. Workers call these, so they raise no error: one that gives
 * false leaves the cause in `problem`. */
#ifndef DATA_IMAGES_DECODE_H
#define DATA_IMAGES_DECODE_H

#include "data/images/image.h"

enum { PROBLEM_BYTES = 256 };

/* It needs no setting up beyond zeroing, and can be reused for one file after another. */
typedef struct image_file {
  int width, height;
  char problem[PROBLEM_BYTES];
  bool is_png;
  size_t length;
  buffer contents, decoded;
} image_file;

/* Reads the file and finds its size in pixels. The format is told from the contents, not from the
 * file's name. */
bool image_file_read(image_file *f, const char *path, int64_t max_pixels);
/* Decodes the region `part`. The result is valid until the next file is read. A damaged file is
 * refused even if the damage lies outside `part`. */
bool image_file_decode(image_file *f, region part, image *result);
void image_file_release(image_file *f);

/* These are shared by decode.c, jpeg.c and png.c alone. */
bool image_file_refuse(image_file *f, const char *format, ...) GT_PRINTF(2, 3);
bool measure_jpeg(image_file *f);
bool decode_jpeg(image_file *f, region part, image *result);
bool measure_png(image_file *f);
bool decode_png(image_file *f, region part, image *result);

#endif
