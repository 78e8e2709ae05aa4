/* The checksums in a header. They come first in it, at fixed places, so they can be filled in after
 * the data has been written.
 *
 * A tool that changes the tensors may well copy the metadata, and its file must not be refused for
 * checksums that are out of date. So they count only in a header that begins with these exact
 * bytes. The tab is valid JSON, but no JSON library would write it there. */
#include "nn/checkpoint/format/format.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <xxhash.h>

#define BEFORE_SEAL "{\"" METADATA_KEY "\":\t{\"gestalt_header_checksum\":\""
#define BEFORE_BLOCKS "\",\"gestalt_checksums\":\""

/* The seal is the checksum of all of the header that follows it. */
enum {
  DIGITS = 16,
  SEAL_START = LENGTH_BYTES + sizeof BEFORE_SEAL - 1,
  SEAL_END = SEAL_START + DIGITS,
  BLOCKS_START = SEAL_END + sizeof BEFORE_BLOCKS - 1,
};

uint64_t checksum_of(const void *data, size_t bytes) {
  return XXH3_64bits(data, bytes);
}

int64_t block_count(int64_t bytes) {
  return bytes / BLOCK_BYTES + (bytes % BLOCK_BYTES != 0);
}

static size_t end_of_blocks(const stored_list *tensors) {
  size_t end = BLOCKS_START;
  for (int i = 0; i < tensors->count; i++)
    end += DIGITS * (size_t)block_count(tensors->items[i].bytes);
  return end;
}

static void write_digits(char *to, uint64_t value) {
  char digits[DIGITS + 1];
  snprintf(digits, sizeof digits, "%016" PRIx64, value);
  memcpy(to, digits, DIGITS);
}

static uint64_t read_digits(const char *from) {
  char digits[DIGITS + 1] = "";
  return strtoull(memcpy(digits, from, DIGITS), NULL, 16);
}

blob checksums_begin_header(const stored_list *tensors) {
  const size_t end = end_of_blocks(tensors);
  blob start = {checked_calloc(end + 2, 1), end + 2};
  memset(start.data, '0', end);
  memcpy(start.data + LENGTH_BYTES, BEFORE_SEAL, SEAL_START - LENGTH_BYTES);
  memcpy(start.data + SEAL_END, BEFORE_BLOCKS, BLOCKS_START - SEAL_END);
  start.data[end] = '"';
  start.data[end + 1] = ',';
  return start;
}

void checksums_set(blob *header, int64_t block, uint64_t checksum) {
  write_digits(header->data + BLOCKS_START + DIGITS * block, checksum);
}

void checksums_seal(blob *header) {
  write_digits(header->data + SEAL_START,
               checksum_of(header->data + SEAL_END, header->size - SEAL_END));
}

bool checksums_read(const char *header, size_t size, stored_list *tensors, problem *p) {
  if (size < SEAL_END || memcmp(header + LENGTH_BYTES, BEFORE_SEAL, SEAL_START - LENGTH_BYTES) != 0)
    return true;
  if (read_digits(header + SEAL_START) != checksum_of(header + SEAL_END, size - SEAL_END) ||
      end_of_blocks(tensors) > size)
    return problem_set(p, "it is damaged: its header does not match its checksum");
  const char *digits = header + BLOCKS_START;
  for (int i = 0; i < tensors->count; i++) {
    stored_tensor *t = &tensors->items[i];
    t->checksums = checked_calloc((size_t)block_count(t->bytes), sizeof *t->checksums);
    for (int64_t block = 0; block < block_count(t->bytes); block++, digits += DIGITS)
      t->checksums[block] = read_digits(digits);
  }
  return true;
}
