/* Outside the wanted region only the entropy coding is read, which is enough to find damage. */
#include "data/images/decode.h"

#include <setjmp.h>
#include <stdio.h>

#include <jpeglib.h>

#include <jerror.h>

/* Chroma is interpolated from its neighbours, so the edge of what is decoded must lie this far from
 * the region for the pixels to equal those of the whole image. */
enum { CHROMA_MARGIN = 8 };
/* Encoders write about ten progressive scans. Each costs a pass over the whole image however few
 * bytes it has, so a small file with thousands could stall a worker. */
enum { MOST_SCANS = 256 };

typedef struct jpeg_reader {
  struct jpeg_decompress_struct state; /* first, so that callbacks can find the rest */
  struct jpeg_error_mgr errors;
  struct jpeg_progress_mgr progress;
  jmp_buf escape;
  image_file *file;
} jpeg_reader;

static void on_error(j_common_ptr state) {
  jpeg_reader *r = (jpeg_reader *)state;
  char text[JMSG_LENGTH_MAX];
  r->errors.format_message(state, text);
  image_file_refuse(r->file, "the JPEG decoder says \"%s\"", text);
  longjmp(r->escape, 1);
}

/* After these warnings libjpeg would make pixels up. The others are about stray bytes and tags. */
static void on_message(j_common_ptr state, int level) {
  int code = state->err->msg_code;
  if (level < 0 && (code == JWRN_JPEG_EOF || code == JWRN_HIT_MARKER ||
                    code == JWRN_HUFF_BAD_CODE || code == JWRN_MUST_RESYNC))
    on_error(state);
}

static void on_progress(j_common_ptr state) {
  jpeg_reader *r = (jpeg_reader *)state;
  if (r->state.input_scan_number <= MOST_SCANS)
    return;
  image_file_refuse(r->file, "it has more than %d progressive scans", MOST_SCANS);
  longjmp(r->escape, 1);
}

static void read_header(jpeg_reader *r) {
  r->state.err = jpeg_std_error(&r->errors);
  r->errors.error_exit = on_error;
  r->errors.emit_message = on_message;
  jpeg_create_decompress(&r->state);
  r->progress.progress_monitor = on_progress;
  r->state.progress = &r->progress;
  jpeg_mem_src(&r->state, r->file->contents.data, r->file->length);
  jpeg_read_header(&r->state, TRUE);
  r->file->stored_width = (int)r->state.image_width;
  r->file->stored_height = (int)r->state.image_height;
}

/* Converts CMYK, whose values are stored inverted, as Adobe's programs write them. */
static void inks_to_rgb(const image *i) {
  for (int y = 0; y < i->height; y++)
    for (pixel *p = image_row(i, y), *end = p + i->width; p < end; p++) {
      int white = channel_of(*p, CHANNELS);
      *p =
          pixel_of((channel_of(*p, 0) * white + 127) / 255, (channel_of(*p, 1) * white + 127) / 255,
                   (channel_of(*p, 2) * white + 127) / 255);
    }
}

static void read_row(jpeg_reader *r, int y, pixel *row) {
  JSAMPROW samples = (JSAMPROW)row;
  if ((JDIMENSION)y > r->state.output_scanline)
    jpeg_skip_scanlines(&r->state, (JDIMENSION)y - r->state.output_scanline);
  jpeg_read_scanlines(&r->state, &samples, 1);
}

static image read_region(jpeg_reader *r, region part) {
  image_file *f = r->file;
  bool has_inks = r->state.out_color_space == JCS_CMYK;
  if (!has_inks)
    r->state.out_color_space = JCS_EXT_RGBX;
  jpeg_start_decompress(&r->state);

  int right = part.left + part.width + CHROMA_MARGIN;
  JDIMENSION left = (JDIMENSION)(part.left > CHROMA_MARGIN ? part.left - CHROMA_MARGIN : 0);
  JDIMENSION width = (JDIMENSION)(right < f->stored_width ? right : f->stored_width) - left;
  /* A progressive image's blocks may be smoothed with neighbours beyond the margin. */
  if (r->state.progressive_mode)
    left = 0, width = (JDIMENSION)f->stored_width;
  jpeg_crop_scanline(&r->state, &left, &width);

  image rows = image_in(&f->decoded, (int)width, part.height + 1);
  for (int y = 0; y < part.height; y++)
    read_row(r, part.top + y, image_row(&rows, y));
  if (part.top + part.height < f->stored_height)
    read_row(r, f->stored_height - 1, image_row(&rows, part.height));
  image result = image_crop(&rows, (region){part.left - (int)left, 0, part.width, part.height});
  if (has_inks)
    inks_to_rgb(&result);
  return result;
}

static bool try_reading(jpeg_reader *r, const region *part, image *result) {
  if (setjmp(r->escape))
    return false;
  read_header(r);
  if (part)
    *result = read_region(r, *part);
  return true;
}

static bool read_jpeg(image_file *f, const region *part, image *result) {
  jpeg_reader r = {.file = f};
  bool done = try_reading(&r, part, result);
  jpeg_destroy_decompress(&r.state);
  return done;
}

bool measure_jpeg(image_file *f) {
  return read_jpeg(f, NULL, NULL);
}

bool decode_jpeg(image_file *f, region part, image *result) {
  return read_jpeg(f, &part, result);
}
