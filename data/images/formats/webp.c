#include "data/images/decode.h"

#ifdef GESTALT_WITH_WEBP
#include <webp/decode.h>

bool recognise_webp(image_file *f) {
  return WebPGetInfo(f->contents.data, f->length, &f->stored_width, &f->stored_height);
}

bool decode_webp(image_file *f, region part, image *result) {
  WebPBitstreamFeatures features;
  if (WebPGetFeatures(f->contents.data, f->length, &features) == VP8_STATUS_OK &&
      features.has_animation)
    return image_file_refuse(f, "it is an animated WebP");
  const image whole = image_in(&f->decoded, f->stored_width, f->stored_height);
  const int row_bytes = whole.width * (int)sizeof(pixel);
  *result = image_crop(&whole, part);
  return WebPDecodeRGBAInto(f->contents.data, f->length, (uint8_t *)whole.pixels,
                            (size_t)row_bytes * (size_t)whole.height, row_bytes) ||
         image_file_refuse(f, "the WebP decoder finds it truncated or damaged");
}
#endif
