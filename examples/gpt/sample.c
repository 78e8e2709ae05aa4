#include "examples/gpt/sample.h"

#include "examples/common/allocate.h"

#include <locale.h>
#include <string.h>
#include <wchar.h>
#include <wctype.h>

/* The largest of the logits plus Gumbel noise is a draw from their softmax. */
static int32_t draw(gt_tensor logits, double temperature) {
  gt_tensor uniform = gt_rand(gt_shape_of(logits), GT_F32, gt_layout_of(logits));
  gt_tensor noise = gt_neg(gt_log(gt_neg(gt_log(uniform))));
  gt_tensor scores = gt_add(logits, gt_mul(noise, gt_scalar(temperature)));
  return (int32_t)gt_item(gt_argmax(scores, GT_ALL_DIMS, false));
}

void sample_tokens(const gpt *model, int32_t *tokens, int64_t given, int64_t count,
                   double temperature, bool cached) {
  const int64_t context = model->config.context;
  gt_scope all = gt_scope_begin();
  gpt_cache cache = gpt_cache_create(model);
  for (int64_t first = 0, next = given; next < count; next++) {
    /* Cached keys depend on their positions, so a full context starts again from its later half. */
    if (next - first > context) {
      first = next - (context + 1) / 2;
      cache.length = 0;
    }
    gt_scope scope = gt_scope_begin();
    int64_t unread = first + cache.length;
    gt_tensor ids = gt_from_host(tokens + unread, GT_SHAPE(1, next - unread), GT_I32,
                                 gpt_batch_layout(model, 0));
    tokens[next] = draw(gpt_next_logits(model, ids, cached ? &cache : NULL), temperature);
    gt_scope_end(scope);
  }
  gt_scope_end(all);
}

/* A model of bytes can write ones that are not text, or that would command a terminal. */
static void make_printable(char *bytes, size_t count) {
  setlocale(LC_CTYPE, "");
  for (size_t at = 0; at < count;) {
    wchar_t character = 0;
    size_t length = mbrtowc(&character, bytes + at, count - at, &(mbstate_t){0});
    if (length <= count && (character == '\n' || character == '\t' || iswprint((wint_t)character)))
      at += length;
    else
      bytes[at++] = '?';
  }
}

/* With no prompt, it goes on from the end of a line. */
char *sample_text(const gpt *model, const char *prompt, int64_t length, double temperature) {
  const int64_t hidden = !*prompt;
  const int64_t given = (int64_t)strlen(prompt) + hidden;
  int32_t *tokens = allocate(given + length, sizeof *tokens, "--sample-length");
  char *bytes = allocate(given + length + 1, 1, "--sample-length");
  for (int64_t i = 0; i < given; i++)
    tokens[i] = hidden ? '\n' : (unsigned char)prompt[i];
  sample_tokens(model, tokens, given, given + length, temperature, true);
  for (int64_t i = hidden; i < given + length; i++)
    bytes[i - hidden] = (char)tokens[i];
  make_printable(bytes, (size_t)(given + length - hidden));
  free(tokens);
  return bytes;
}
