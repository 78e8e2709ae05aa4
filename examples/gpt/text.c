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

/* The excerpt that holds token number *at, which becomes a number within that. */
static const excerpt *excerpt_at(passage part, int64_t *at) {
  const excerpt *e = part.excerpts;
  for (; *at >= e->size; e++)
    *at -= e->size;
  return e;
}

static void fill_window(reader *r) {
  for (int64_t done = 0; done < r->count;) {
    int64_t at = r->start + done;
    const excerpt *e = excerpt_at(r->part, &at);
    const int64_t count = e->size - at < r->count - done ? e->size - at : r->count - done;
    gt_token_file_read(e->file.tokens, e->first + at, count, r->window + done);
    done += count;
  }
}

static inline int64_t token_at(reader *r, int64_t at) {
  if (at < r->start || at >= r->start + r->count) {
    r->start = at > LOOK_BACK ? at - LOOK_BACK : 0;
    r->count = r->part.size - r->start < WINDOW ? r->part.size - r->start : WINDOW;
    fill_window(r);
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

/* Where the tenths do not make a row, the last files give more. */
static void hold_out(text *t, const token_file *files, int64_t row) {
  int64_t lacking = row;
  for (int i = 0; i < t->files; i++)
    lacking -= gt_token_file_count(files[i].tokens) / 10;
  for (int i = t->files - 1; i >= 0; i--) {
    const int64_t size = gt_token_file_count(files[i].tokens);
    int64_t kept = size - size / 10;
    const int64_t more = lacking < 0 ? 0 : lacking < kept ? lacking : kept;
    kept -= more;
    lacking -= more;
    t->training.excerpts[i] = (excerpt){files[i], 0, kept};
    t->validation.excerpts[i] = (excerpt){files[i], kept, size - kept};
    t->training.size += kept;
    t->validation.size += size - kept;
  }
}

text text_open(const token_file *files, int count, int64_t context, bool pack) {
  const int64_t row = context + 1; /* the last token is only a target */
  excerpt *excerpts = allocate(2 * (int64_t)count, sizeof *excerpts, "the number of files");
  text t = {count, {excerpts}, {excerpts + count}, context};
  hold_out(&t, files, row);
  if (t.training.size < row) {
    gt_fail("%s%s is too short: it has %" PRId64 " %s, and --context %" PRId64 " needs %" PRId64
            ". Give a longer file or a shorter context",
            files->path, count > 1 ? ", with the other files," : "",
            t.training.size + t.validation.size,
            gt_token_file_bits(files->tokens) == 8 ? "bytes" : "tokens", context, 2 * row);
  } else if (pack) {
    const int64_t in_training = most_paragraphs(t.training, context);
    const int64_t in_validation = most_paragraphs(t.validation, context);
    t.most_paragraphs = in_training > in_validation ? in_training : in_validation;
  }
  return t;
}

void text_close(text *t) {
  for (int i = 0; i < t->files; i++)
    gt_token_file_close(t->training.excerpts[i].file.tokens);
  free(t->training.excerpts);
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

static int32_t token_within(reader *r, int64_t at, int64_t vocabulary) {
  int64_t token = token_at(r, at);
  if (token >= vocabulary)
    gt_fail("%s has the token %" PRId64 ", and the vocabulary has only %" PRId64
            ". Raise --vocabulary, or check --token-bits",
            excerpt_at(r->part, &at)->file.path, token, vocabulary);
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
    int32_t token = token_within(&r, firsts[row], model->config.vocabulary);
    for (int64_t i = 0; i < t->context; i++) {
      ids[row * t->context + i] = token;
      token = token_within(&r, firsts[row] + i + 1, model->config.vocabulary);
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
