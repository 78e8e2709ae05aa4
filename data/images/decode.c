#include "data/images/decode.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <uv.h>

/* No image needs more than 16-bit RGBA, uncompressed, with room for metadata. */
enum { MOST_BYTES_PER_PIXEL = 9, MOST_METADATA_BYTES = 64 << 20, MOST_READ_BYTES = 1 << 30 };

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

static bool recognise_png(image_file *f) {
  return begins_with(f, "\x89PNG\r\n\x1a\n");
}

static bool recognise_jpeg(image_file *f) {
  return begins_with(f, "\xff\xd8");
}

static const struct decoder {
  const char *endings[5];
  bool (*recognise)(image_file *f);
  bool (*decode)(image_file *f, region part, image *result);
  bool (*measure)(image_file *f); /* unless recognising does */
} DECODERS[] = {{{".jpg", ".jpeg", ".jpe", ".jfif"}, recognise_jpeg, decode_jpeg, measure_jpeg},
                {{".png"}, recognise_png, decode_png, measure_png},
#ifdef GESTALT_WITH_WEBP
                {{".webp"}, recognise_webp, decode_webp},
#endif
#ifdef GESTALT_WITH_BMP
                {{".bmp"}, recognise_bmp, decode_bmp},
#endif
#ifdef GESTALT_WITH_TIFF
                {{".tif", ".tiff"}, recognise_tiff, decode_tiff},
#endif
                {{NULL}}};

const char IMAGE_FORMATS[] = "JPEG, PNG"
#ifdef GESTALT_WITH_WEBP
                             ", WebP"
#endif
#ifdef GESTALT_WITH_BMP
                             ", BMP"
#endif
#ifdef GESTALT_WITH_TIFF
                             ", TIFF"
#endif
    ;

bool name_ends_in(const char *name, const char *const *endings) {
  const char *ending = strrchr(name, '.');
  for (; ending && *endings; endings++)
    if (!strcasecmp(ending, *endings))
      return true;
  return false;
}

bool is_named_as_image(const char *name) {
  const struct decoder *d = DECODERS;
  while (d->recognise && !name_ends_in(name, d->endings))
    d++;
  return d->recognise != NULL;
}

static bool measure(image_file *f) {
  if (!f->length)
    return image_file_refuse(f, "it is empty");
  f->orientation = AS_STORED;
  f->decoder = DECODERS;
  while (f->decoder->recognise && !f->decoder->recognise(f))
    f->decoder++;
  if (!f->decoder->recognise)
    return image_file_refuse(f, "its header is damaged, or its format is none of %s",
                             IMAGE_FORMATS);
  if (f->decoder->measure && !f->decoder->measure(f))
    return false;
  if (f->upright && f->decoder->decode == decode_jpeg)
    f->orientation = exif_orientation(f);
  f->width = f->orientation >= FIRST_TRANSPOSED ? f->stored_height : f->stored_width;
  f->height = f->orientation >= FIRST_TRANSPOSED ? f->stored_width : f->stored_height;
  return (f->width > 0 && f->height > 0) ||
         image_file_refuse(f, "it has %d x %d pixels", f->width, f->height);
}

bool image_file_read(image_file *f, const char *path, int64_t max_pixels) {
  uv_fs_t request;
  uv_file file = uv_fs_open(NULL, &request, path, UV_FS_O_RDONLY, 0, NULL);
  uv_fs_req_cleanup(&request);
  if (file < 0)
    return refuse_unreadable(f, file);
  f->path = path;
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
  part = region_as_stored(part, f->orientation, f->stored_width, f->stored_height);
  if (!f->decoder->decode(f, part, result))
    return false;
  if (f->orientation != AS_STORED)
    *result = image_turn(&f->turned, result, f->orientation);
  return true;
}

void image_file_release(image_file *f) {
  free(f->contents.data);
  free(f->decoded.data);
  free(f->turned.data);
}
