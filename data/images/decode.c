#include "data/images/decode.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <uv.h>

/* No image needs more than 16-bit RGBA, uncompressed, with room for metadata. */
enum { MOST_BYTES_PER_PIXEL = 9, MOST_METADATA_BYTES = 64 << 20, MOST_READ_BYTES = 1 << 30 };

bool image_file_refuse(image_file *f, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(f->problem, sizeof f->problem, format, arguments);
  va_end(arguments);
  return false;
}

static bool refuse_unreadable(image_file *f, int status) {
  char text[PROBLEM_BYTES];
  return image_file_refuse(f, "it cannot be read: %s", uv_strerror_r(status, text, sizeof text));
}

static bool read_contents(image_file *f, uv_file file, int64_t max_pixels) {
  uv_fs_t request;
  int status = uv_fs_fstat(NULL, &request, file, NULL);
  size_t length = request.statbuf.st_size;
  uv_fs_req_cleanup(&request);
  if (status < 0)
    return refuse_unreadable(f, status);
  if (((int64_t)length - MOST_METADATA_BYTES) / MOST_BYTES_PER_PIXEL > max_pixels)
    return image_file_refuse(f, "its %zu bytes are too many for the limit of %" PRId64 " pixels",
                             length, max_pixels);
  char *contents = buffer_reserve(&f->contents, length);
  for (f->length = 0; f->length < length; f->length += (size_t)status) {
    size_t left = length - f->length;
    uv_buf_t rest = uv_buf_init(contents + f->length,
                                (unsigned)(left < MOST_READ_BYTES ? left : MOST_READ_BYTES));
    status = uv_fs_read(NULL, &request, file, &rest, 1, (int64_t)f->length, NULL);
    uv_fs_req_cleanup(&request);
    if (status <= 0)
      return status == 0 || refuse_unreadable(f, status);
  }
  return true;
}

static bool begins_with(const image_file *f, const char *signature) {
  return f->length >= strlen(signature) && !memcmp(f->contents.data, signature, strlen(signature));
}

static bool measure(image_file *f) {
  f->is_png = begins_with(f, "\x89PNG\r\n\x1a\n");
  if (f->is_png)
    return measure_png(f);
  if (begins_with(f, "\xff\xd8"))
    return measure_jpeg(f);
  return image_file_refuse(f, "it is %s", f->length ? "neither a JPEG nor a PNG" : "empty");
}

bool image_file_read(image_file *f, const char *path, int64_t max_pixels) {
  uv_fs_t request;
  uv_file file = uv_fs_open(NULL, &request, path, UV_FS_O_RDONLY, 0, NULL);
  uv_fs_req_cleanup(&request);
  if (file < 0)
    return refuse_unreadable(f, file);
  bool done = read_contents(f, file, max_pixels);
  uv_fs_close(NULL, &request, file, NULL);
  uv_fs_req_cleanup(&request);
  if (!done || !measure(f))
    return false;
  return (int64_t)f->width * f->height <= max_pixels ||
         image_file_refuse(f, "it has %d x %d pixels, and the limit is %" PRId64, f->width,
                           f->height, max_pixels);
}

bool image_file_decode(image_file *f, region part, image *result) {
  return f->is_png ? decode_png(f, part, result) : decode_jpeg(f, part, result);
}

void image_file_release(image_file *f) {
  free(f->contents.data);
  free(f->decoded.data);
}
