#include "examples/gpt/text.h"

#include "examples/common/allocate.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

enum { WINDOW = 1024, LOOK_BACK = 64 };

/* Walks through a passage, reading a window of it at a time. */
typedef struct reader {
  passage part;
  int64_t start, count; /* of the window, within the passage */
  int64_t window[WINDOW];
} reader;

static inline int64_t token_at(reader *r, int64_t at) {
  if (at < r->start || at >= r->start + r->count) {
    r->start = at > LOOK_BACK ? at - LOOK_BACK : 0;
    r->count = r->part.size - r->start < WINDOW ? r->part.size - r->start : WINDOW;
    gt_token_file_read(r->part.file, r->part.first + r->start, r->count, r->window);
  }
  return r->window[at - r->start];
}

static bool ends_line(int64_t byte) {
  return byte == '\n' || byte == '\r';
}

/* A paragraph begins with the first character after a blank line. Lines end in LF, CRLF or CR. */
static bool begins_paragraph(reader *r, int64_t at) {
  if (at < 2 || !ends_line(token_at(r, at - 1)) || ends_line(token_at(r, at)))
    return false;
  at -= token_at(r, at - 2) == '\r' && token_at(r, at - 1) == '\n' ? 3 : 2;
  while (at >= 0 && (token_at(r, at) == ' ' || token_at(r, at) == '\t'))
    at--;
  return at >= 0 && ends_line(token_at(r, at));
}

/* A bound for every row gives all batches one shape, which a captured step needs. */
static int64_t most_paragraphs(passage whole, int64_t context) {
  reader entering = {whole};
  reader leaving = {whole};
  int64_t most = 0;
  int64_t inside = 0;
  for (int64_t at = 0; at < whole.size; at++) {
    inside += begins_paragraph(&entering, at);
    inside -= at >= context && begins_paragraph(&leaving, at - context);
    most = inside > most ? inside : most;
  }
  return most + 1;
}

text text_open(token_file file, int64_t context, bool pack) {
  const int64_t row = context + 1; /* the last token is only a target */
  const passage whole = {file.tokens, 0, gt_token_file_count(file.tokens)};
  if (whole.size < 2 * row) {
    gt_fail("%s is too short: it has %" PRId64 " %s, and --context %" PRId64 " needs %" PRId64
            ". Give a longer file or a shorter context",
            file.path, whole.size, gt_token_file_bits(file.tokens) == 8 ? "bytes" : "tokens",
            context, 2 * row);
    return (text){.file = file};
  }
  const int64_t kept = whole.size - (whole.size / 10 > row ? whole.size / 10 : row);
  return (text){.file = file,
                .training = {file.tokens, 0, kept},
                .validation = {file.tokens, kept, whole.size - kept},
                .context = context,
                .most_paragraphs = pack ? most_paragraphs(whole, context) : 0};
}

void text_close(text *t) {
  gt_token_file_close(t->file.tokens);
}

double text_entropy(passage part) {
  reader r = {part};
  double counts[TEXT_VOCABULARY] = {0};
  for (int64_t at = 0; at < part.size; at++)
    counts[token_at(&r, at)]++;
  double total = 0;
  for (int byte = 0; byte < TEXT_VOCABULARY; byte++)
    if (counts[byte] > 0)
      total += counts[byte] * log((double)part.size / counts[byte]);
  return total / (double)part.size;
}

/* A row with fewer paragraphs than the most ends with empty ones. */
static void find_starts(const text *t, reader *r, int64_t first, int32_t *starts) {
  int64_t count = 0;
  for (int64_t i = 0; i < t->context; i++)
    if (i == 0 || begins_paragraph(r, first + i))
      starts[count++] = (int32_t)i;
  while (count <= t->most_paragraphs)
    starts[count++] = (int32_t)t->context;
}

static int32_t token_within(const text *t, reader *r, int64_t at, int64_t vocabulary) {
  int64_t token = token_at(r, at);
  if (token >= vocabulary)
    gt_fail("%s has the token %" PRId64 ", and the vocabulary has only %" PRId64
            ". Raise --vocabulary, or check --token-bits",
            t->file.path, token, vocabulary);
  return (int32_t)token;
}

static gpt_batch read_rows(const text *t, passage part, const gpt *model, const int64_t *firsts,
                           int64_t rows) {
  const int64_t tokens = rows * t->context;
  const int64_t starts_in_row = t->most_paragraphs + 1;
  const gt_shape shape = GT_SHAPE(rows, t->context);
  reader r = {part};
  gpt_batch batch = {.ids = GT_NONE};
  int32_t *ids = allocate(2 * tokens + rows * starts_in_row, sizeof *ids, "--batch");
  int32_t *targets = ids + tokens;
  int32_t *starts = targets + tokens;
  for (int64_t row = 0; row < rows; row++) {
    int32_t token = token_within(t, &r, firsts[row], model->config.vocabulary);
    for (int64_t i = 0; i < t->context; i++) {
      ids[row * t->context + i] = token;
      token = token_within(t, &r, firsts[row] + i + 1, model->config.vocabulary);
      targets[row * t->context + i] = token;
    }
    if (t->most_paragraphs)
      find_starts(t, &r, firsts[row], starts + row * starts_in_row);
  }
  batch.ids = gt_from_host(ids, shape, GT_I32, gpt_batch_layout(model, 0));
  batch.targets = gt_from_host(targets, shape, GT_I32, gpt_batch_layout(model, model->stages - 1));
  for (int stage = 0; t->most_paragraphs && stage < model->stages; stage++)
    batch.starts[stage] =
        gt_from_host(starts, GT_SHAPE(rows, starts_in_row), GT_I32, gpt_rows_layout(model, stage));
  free(ids);
  return batch;
}

void text_batch(const text *t, passage part, const gpt *model, int64_t rows, int micro_batches,
                gpt_batch *batches) {
  int64_t *firsts = allocate(rows, sizeof *firsts, "--batch");
  gt_tensor drawn = gt_randint(0, part.size - t->context, GT_SHAPE(rows), GT_I64,
                               gt_layout_broadcast(gt_placement_all(GT_CPU)));
  gt_to_host(drawn, GT_I64, firsts, (size_t)rows * sizeof *firsts);
  gt_release(drawn);
  for (int i = 0; i < micro_batches; i++) {
    int64_t first = i * rows / micro_batches;
    batches[i] = read_rows(t, part, model, firsts + first, (i + 1) * rows / micro_batches - first);
  }
  free(firsts);
}
