/* Levels are taken as they are stored: alpha and gamma are ignored, and 16 bits keep their top 8.
 */
#include "data/images/decode.h"

#include <png.h>
#include <string.h>

enum { CHUNK_NAME_AT = 12, WIDTH_AT = 16, HEIGHT_AT = 20, SIZE_END = 24 };

typedef struct png_source {
  image_file *file;
  size_t offset;
} png_source;

bool measure_png(image_file *f) {
  const png_byte *bytes = f->contents.data;
  if (f->length < SIZE_END || memcmp(bytes + CHUNK_NAME_AT, "IHDR", 4) != 0)
    return image_file_refuse(f, "its PNG header is missing");
  png_uint_32 width = png_get_uint_32(bytes + WIDTH_AT);
  png_uint_32 height = png_get_uint_32(bytes + HEIGHT_AT);
  if (!width || !height || width > PNG_USER_WIDTH_MAX || height > PNG_USER_HEIGHT_MAX)
    return image_file_refuse(f, "it has %u x %u pixels, and a side may have from 1 to %d", width,
                             height, PNG_USER_WIDTH_MAX);
  f->stored_width = (int)width;
  f->stored_height = (int)height;
  return true;
}

static void on_error(png_structp png, png_const_charp text) {
  image_file_refuse(png_get_error_ptr(png), "the PNG decoder says \"%s\"", text);
  png_longjmp(png, 1);
}

static void on_warning(png_structp png, png_const_charp text) {
  (void)png, (void)text;
}

static void read_bytes(png_structp png, png_bytep to, size_t count) {
  png_source *source = png_get_io_ptr(png);
  if (count > source->file->length - source->offset)
    png_error(png, "Premature end of file");
  memcpy(to, (const char *)source->file->contents.data + source->offset, count);
  source->offset += count;
}

static void read_pixels(png_structp png, png_infop info, const image *whole) {
  /* Every chunk that the pixels do not need is passed over, compressed text among them. */
  png_set_keep_unknown_chunks(png, PNG_HANDLE_CHUNK_NEVER, NULL, -1);
  png_read_info(png, info);
  png_set_expand(png);
  png_set_strip_16(png);
  png_set_gray_to_rgb(png);
  png_set_filler(png, 0, PNG_FILLER_AFTER);
  int passes = png_set_interlace_handling(png);
  png_read_update_info(png, info);
  if (png_get_rowbytes(png, info) != (size_t)whole->width * sizeof(pixel))
    png_error(png, "Unexpected row size");
  for (int pass = 0; pass < passes; pass++)
    for (int y = 0; y < whole->height; y++)
      png_read_row(png, (png_bytep)image_row(whole, y), NULL);
}

static bool try_reading(png_structp png, png_infop info, const image *whole) {
  if (setjmp(png_jmpbuf(png)))
    return false;
  read_pixels(png, info, whole);
  return true;
}

bool decode_png(image_file *f, region part, image *result) {
  image whole = image_in(&f->decoded, f->stored_width, f->stored_height);
  png_source source = {f, 0};
  png_structp png = png_create_read_struct(PNG_LIBPNG_VER_STRING, f, on_error, on_warning);
  png_infop info = png_create_info_struct(png);
  png_set_read_fn(png, &source, read_bytes);
  bool done = info ? try_reading(png, info, &whole)
                   : image_file_refuse(f, "the PNG decoder could not start");
  png_destroy_read_struct(&png, &info, NULL);
  *result = image_crop(&whole, part);
  return done;
}
