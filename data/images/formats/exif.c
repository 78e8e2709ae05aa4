#include "data/images/decode.h"

#ifdef GESTALT_WITH_EXIF
#include <libexif/exif-data.h>

int exif_orientation(const image_file *f) {
  const size_t looked_at = 1 << 24;
  ExifData *data = exif_data_new_from_data(
      f->contents.data, (unsigned)(f->length < looked_at ? f->length : looked_at));
  if (!data)
    return AS_STORED;
  const ExifEntry *entry = exif_content_get_entry(data->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION);
  const int stated = entry && entry->format == EXIF_FORMAT_SHORT && entry->size >= sizeof(ExifShort)
                         ? exif_get_short(entry->data, exif_data_get_byte_order(data))
                         : AS_STORED;
  exif_data_unref(data);
  return stated >= AS_STORED && stated <= ORIENTATIONS ? stated : AS_STORED;
}
#else
int exif_orientation(const image_file *f) {
  (void)f;
  return AS_STORED;
}
#endif
