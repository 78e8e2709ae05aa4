#include "nn/checkpoint/disk/output.h"

bool output_begin(output *out, const char *path, blob *header, problem *p) {
  *out = (output){.header = header};
  return file_create(&out->file, path, p) && file_append(&out->file, header->data, header->size, p);
}

bool output_tensor(output *out, const void *data, size_t bytes, problem *p) {
  for (size_t done = 0; done < bytes; done += BLOCK_BYTES) {
    const char *block = (const char *)data + done;
    const size_t length = bytes - done < BLOCK_BYTES ? bytes - done : BLOCK_BYTES;
    checksums_set(out->header, out->blocks++, checksum_of(block, length));
    if (!file_append(&out->file, block, length, p))
      return false;
  }
  return true;
}

bool output_finish(output *out, problem *p) {
  checksums_seal(out->header);
  return file_rewind(&out->file, p) &&
         file_append(&out->file, out->header->data, out->header->size, p) &&
         file_finish(&out->file, p);
}
