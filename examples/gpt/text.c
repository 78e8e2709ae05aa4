#include "examples/gpt/text.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

static passage map_file(const char *path) {
  struct stat status;
  void *bytes = MAP_FAILED;
  const char *problem = NULL;
  int file = open(path, O_RDONLY | O_NONBLOCK);
  if (file < 0 || fstat(file, &status))
    problem = strerror(errno);
  else if (!S_ISREG(status.st_mode))
    problem = "it is not a regular file";
  else if (status.st_size == 0)
    problem = "it is empty";
  else
    bytes = mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, file, 0);
  if (bytes == MAP_FAILED)
    gt_fail("cannot train on %s: %s. Give --text a text file", path,
            problem ? problem : strerror(errno));
  if (file >= 0)
    close(file);
  return bytes == MAP_FAILED ? (passage){NULL, 0} : (passage){bytes, status.st_size};
}

/* A paragraph begins with the first character after an empty line. */
static bool begins_paragraph(passage part, int64_t at) {
  const uint8_t *byte = part.bytes + at;
  if (at < 2 || *byte == '\n' || *byte == '\r' || byte[-1] != '\n')
    return false;
  return byte[-2] == '\n' || (at > 2 && byte[-2] == '\r' && byte[-3] == '\n');
}

/* A bound for every row gives all batches one shape, which a captured step needs. */
static int64_t most_paragraphs(passage whole, int64_t context) {
  int64_t most = 0;
  int64_t inside = 0;
  for (int64_t at = 0; at < whole.size; at++) {
    inside += begins_paragraph(whole, at);
    inside -= at >= context && begins_paragraph(whole, at - context);
    most = inside > most ? inside : most;
  }
  return most + 1;
}

text text_open(const char *path, int64_t context, bool pack) {
  const int64_t row = context + 1; /* the last byte is only a target */
  passage whole = map_file(path);
  if (whole.size < 2 * row) {
    gt_fail("%s is too short: it has %" PRId64 " bytes, and --context %" PRId64 " needs %" PRId64
            ". Give a longer text or a shorter context",
            path, whole.size, context, 2 * row);
    return (text){.context = 0};
  }
  int64_t held_out = whole.size / 10 > row ? whole.size / 10 : row;
  return (text){.training = {whole.bytes, whole.size - held_out},
                .validation = {whole.bytes + whole.size - held_out, held_out},
                .context = context,
                .most_paragraphs = pack ? most_paragraphs(whole, context) : 0};
}

void text_close(text *t) {
  munmap((void *)t->training.bytes, (size_t)(t->training.size + t->validation.size));
}

double text_entropy(passage part) {
  double counts[TEXT_VOCABULARY] = {0};
  for (int64_t at = 0; at < part.size; at++)
    counts[part.bytes[at]]++;
  double total = 0;
  for (int byte = 0; byte < TEXT_VOCABULARY; byte++)
    if (counts[byte] > 0)
      total += counts[byte] * log((double)part.size / counts[byte]);
  return total / (double)part.size;
}

/* A row with fewer paragraphs than the most ends with empty ones. */
static void find_starts(const text *t, passage part, int64_t first, int32_t *starts) {
  int64_t count = 0;
  for (int64_t i = 0; i < t->context; i++)
    if (i == 0 || begins_paragraph(part, first + i))
      starts[count++] = (int32_t)i;
  while (count <= t->most_paragraphs)
    starts[count++] = (int32_t)t->context;
}

gpt_batch text_batch(const text *t, passage part, int64_t rows, gt_layout layout) {
  const int64_t tokens = rows * t->context;
  const int64_t starts_in_row = t->most_paragraphs + 1;
  gpt_batch batch = {.starts = GT_NONE};
  int64_t *firsts = calloc((size_t)rows, sizeof *firsts);
  int32_t *ids = calloc((size_t)(2 * tokens + rows * starts_in_row), sizeof *ids);
  if (!firsts || !ids) {
    free(firsts);
    free(ids);
    gt_fail("out of memory for a batch of %" PRId64 " rows. Lower --batch", rows);
    return batch;
  }
  int32_t *targets = ids + tokens;
  int32_t *starts = targets + tokens;

  gt_tensor drawn = gt_randint(0, part.size - t->context, GT_SHAPE(rows), GT_I64,
                               gt_layout_broadcast(gt_placement_all(GT_CPU)));
  gt_to_host(drawn, GT_I64, firsts, (size_t)rows * sizeof *firsts);
  gt_release(drawn);
  for (int64_t row = 0; row < rows; row++) {
    for (int64_t i = 0; i < t->context; i++) {
      ids[row * t->context + i] = part.bytes[firsts[row] + i];
      targets[row * t->context + i] = part.bytes[firsts[row] + i + 1];
    }
    if (t->most_paragraphs)
      find_starts(t, part, firsts[row], starts + row * starts_in_row);
  }

  batch.ids = gt_from_host(ids, GT_SHAPE(rows, t->context), GT_I32, layout);
  batch.targets = gt_from_host(targets, GT_SHAPE(rows, t->context), GT_I32, layout);
  if (t->most_paragraphs)
    batch.starts = gt_from_host(starts, GT_SHAPE(rows, starts_in_row), GT_I32, layout);
  free(firsts);
  free(ids);
  return batch;
}
