#include "examples/gpt/sample.h"

/* The largest of the logits plus Gumbel noise is a draw from their softmax. */
static int32_t draw(gt_tensor logits) {
  const double temperature = 0.7;
  gt_tensor uniform = gt_rand(gt_shape_of(logits), GT_F32, gt_layout_of(logits));
  gt_tensor noise = gt_neg(gt_log(gt_neg(gt_log(uniform))));
  gt_tensor scores = gt_add(logits, gt_mul(noise, gt_scalar(temperature)));
  return (int32_t)gt_item(gt_argmax(scores, GT_ALL_DIMS, false));
}

void sample_tokens(const gpt *model, int32_t *tokens, int64_t count, bool cached) {
  const int64_t context = model->config.context;
  gt_scope all = gt_scope_begin();
  gpt_cache cache = gpt_cache_create(model);
  for (int64_t first = 0, next = 1; next < count; next++) {
    /* Cached keys depend on their positions, so a full context starts again from its later half. */
    if (next - first > context) {
      first = next - (context + 1) / 2;
      cache.length = 0;
    }
    gt_scope scope = gt_scope_begin();
    int64_t unread = first + cache.length;
    gt_tensor ids = gt_from_host(tokens + unread, GT_SHAPE(1, next - unread), GT_I32,
                                 gpt_batch_layout(model, 0));
    tokens[next] = draw(gpt_next_logits(model, ids, cached ? &cache : NULL));
    gt_scope_end(scope);
  }
  gt_scope_end(all);
}
