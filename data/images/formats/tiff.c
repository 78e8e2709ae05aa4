/* The first page of a TIFF. Its orientation is part of the format, and always counts. */
#include "data/images/decode.h"

#ifdef GESTALT_WITH_TIFF
#include <limits.h>
#include <tiffio.h>

enum { MOST_ALLOCATED_BYTES = 1 << 30 };

GT_PRINTF(4, 0)
static int on_error(TIFF *tiff, void *file, const char *module, const char *format,
                    va_list arguments) {
  char text[PROBLEM_BYTES];
  (void)tiff, (void)module;
  vsnprintf(text, sizeof text, format, arguments);
  if (file)
    image_file_refuse(file, "the TIFF decoder says \"%s\"", text);
  return 1;
}

static TIFF *open_tiff(image_file *f) {
  TIFFOpenOptions *options = TIFFOpenOptionsAlloc();
  if (!options)
    return NULL;
  TIFFOpenOptionsSetErrorHandlerExtR(options, on_error, f);
  TIFFOpenOptionsSetWarningHandlerExtR(options, on_error, NULL);
  TIFFOpenOptionsSetMaxSingleMemAlloc(options, MOST_ALLOCATED_BYTES);
  TIFF *tiff = TIFFOpenExt(f->path, "rm", options);
  TIFFOpenOptionsFree(options);
  return tiff;
}

static int side_of(TIFF *tiff, uint32_t tag) {
  uint32_t side = 0;
  TIFFGetField(tiff, tag, &side);
  return side < INT_MAX ? (int)side : INT_MAX;
}

bool recognise_tiff(image_file *f) {
  TIFF *tiff = open_tiff(f);
  if (!tiff)
    return false;
  uint16_t orientation = AS_STORED;
  TIFFGetField(tiff, TIFFTAG_ORIENTATION, &orientation);
  f->orientation = orientation;
  f->stored_width = side_of(tiff, TIFFTAG_IMAGEWIDTH);
  f->stored_height = side_of(tiff, TIFFTAG_IMAGELENGTH);
  TIFFClose(tiff);
  return true;
}

/* libtiff multiplies colours by their alpha, unless it is told that they have been. */
static void ignore_alpha(TIFF *tiff) {
  uint16_t count = 0;
  uint16_t *kinds = NULL;
  if (TIFFGetField(tiff, TIFFTAG_EXTRASAMPLES, &count, &kinds) && count == 1)
    TIFFSetField(tiff, TIFFTAG_EXTRASAMPLES, 1, (uint16_t[]){EXTRASAMPLE_ASSOCALPHA});
}

bool decode_tiff(image_file *f, region part, image *result) {
  TIFF *tiff = open_tiff(f);
  if (!tiff)
    return false;
  const image whole = image_in(&f->decoded, f->stored_width, f->stored_height);
  ignore_alpha(tiff);
  /* Asking for the file's own orientation leaves the rows as they are stored. */
  const bool done = TIFFReadRGBAImageOriented(tiff, (uint32_t)whole.width, (uint32_t)whole.height,
                                              whole.pixels, f->orientation, true);
  TIFFClose(tiff);
  *result = image_crop(&whole, part);
  return done;
}
#endif
