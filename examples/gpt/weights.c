#include "examples/gpt/weights.h"

#include "examples/gpt/config_file.h"

#include <stdio.h>
#include <string.h>

enum { NAME_BYTES = 64 };

/* A model that was saved with its output layer has this before every other name. */
#define PREFIX "transformer."

static bool find(const gt_weights *weights, const char *ours, const char *theirs, gt_shape *shape) {
  char prefixed[sizeof PREFIX + NAME_BYTES];
  snprintf(prefixed, sizeof prefixed, PREFIX "%s", theirs);
  return gt_weights_find(weights, theirs, shape, NULL) ||
         gt_weights_find(weights, prefixed, shape, NULL) ||
         gt_weights_find(weights, ours, shape, NULL);
}

static bool has_block(const gt_weights *weights, int64_t index) {
  char ours[NAME_BYTES];
  char theirs[NAME_BYTES];
  snprintf(ours, sizeof ours, "blocks.%d.norm1.weight", (int)index);
  snprintf(theirs, sizeof theirs, "h.%d.ln_1.weight", (int)index);
  return find(weights, ours, theirs, NULL);
}

static int64_t find_heads(const gt_weights *weights, const char *path) {
  const int64_t stated = gpt_stated_heads(path);
  double saved = 0;
  if (!gt_weights_find_variable(weights, GPT_HEADS_VARIABLE, &saved) ||
      !(saved >= 1 && saved <= INT32_MAX))
    return stated;
  if (stated && stated != (int64_t)saved && gt_rank() == 0)
    fprintf(stderr, "warning: %s was trained with %d heads, but config.json's %d are used\n", path,
            (int)saved, (int)stated);
  return stated ? stated : (int64_t)saved;
}

gpt_config gpt_stored_config(const char *path) {
  gpt_config config = {0};
  gt_shape tokens = {0};
  gt_shape positions = {0};
  gt_weights *weights = gt_weights_open(path);
  if (!weights)
    return config;
  if (!find(weights, "tokens.weight", "wte.weight", &tokens) || tokens.ndim != 2 ||
      !find(weights, "positions.weight", "wpe.weight", &positions))
    gt_fail("%s is not a GPT-2: it lacks the tables wte.weight and wpe.weight", path);
  config.vocabulary = tokens.dims[0];
  config.context = positions.dims[0];
  config.width = tokens.dims[1];
  config.heads = find_heads(weights, path);
  while (has_block(weights, config.layers))
    config.layers++;
  gt_weights_close(weights);
  return config;
}

/* Hugging Face keeps a layer's weight as [in, out], and all the queries before all the keys. Here
 * it is [out, in], and a head's query, key and value are together, so that a split keeps them so.
 */
static bool load_gpt2(const gpt *model, const gt_weights *weights) {
  const int64_t width = model->config.width;
  const int64_t heads = model->config.heads;
  const gt_dims transposed = GT_DIMS(1, 0);
  gt_weight_rule rules[] = {
      {"tokens.weight", PREFIX "wte.weight"},
      {"positions.weight", PREFIX "wpe.weight"},
      {"norm.*", PREFIX "ln_f.*"},
      {"blocks.*.norm*.*", PREFIX "h.*.ln_*.*"},
      {"blocks.*.qkv.weight", PREFIX "h.*.attn.c_attn.weight",
       GT_SHAPE(width, 3, heads, width / heads), GT_DIMS(2, 1, 3, 0)},
      {"blocks.*.qkv.bias", PREFIX "h.*.attn.c_attn.bias", GT_SHAPE(3, heads, width / heads),
       GT_DIMS(1, 0, 2)},
      {"blocks.*.proj.weight", PREFIX "h.*.attn.c_proj.weight", .order = transposed},
      {"blocks.*.proj.bias", PREFIX "h.*.attn.c_proj.bias"},
      {"blocks.*.up.weight", PREFIX "h.*.mlp.c_fc.weight", .order = transposed},
      {"blocks.*.up.bias", PREFIX "h.*.mlp.c_fc.bias"},
      {"blocks.*.down.weight", PREFIX "h.*.mlp.c_proj.weight", .order = transposed},
      {"blocks.*.down.bias", PREFIX "h.*.mlp.c_proj.bias"},
  };
  const int count = sizeof rules / sizeof *rules;
  if (!gt_weights_find(weights, PREFIX "wte.weight", NULL, NULL))
    for (int i = 0; i < count; i++)
      rules[i].stored += strlen(PREFIX);
  return gt_model_load(model->parameters, weights,
                       GT_OPTIONS(gt_load_options, .rules = rules, .rule_count = count));
}

/* The output layer is the table of tokens, which may be stored again as lm_head. */
static bool output_is_tied(const gt_weights *weights, const char *path) {
  const char *table =
      gt_weights_find(weights, "wte.weight", NULL, NULL) ? "wte.weight" : PREFIX "wte.weight";
  gt_shape shapes[2] = {0};
  if (!gt_weights_find(weights, "lm_head.weight", &shapes[0], NULL) ||
      !gt_weights_find(weights, table, &shapes[1], NULL))
    return true;
  bool same = shapes[0].ndim == 2 && shapes[1].ndim == 2 &&
              shapes[0].dims[0] == shapes[1].dims[0] && shapes[0].dims[1] == shapes[1].dims[1];
  if (same) {
    gt_scope scope = gt_scope_begin();
    const gt_layout rows = GT_ON(gt_placement_all(GT_CPU), GT_S(0));
    gt_tensor head = gt_weights_read(weights, "lm_head.weight", GT_F32, rows);
    gt_tensor differs = gt_ne(head, gt_weights_read(weights, table, GT_F32, rows));
    same = gt_item(gt_any(differs, GT_ALL_DIMS, false)) == 0;
    gt_scope_end(scope);
  }
  return same || gt_fail("%s has an lm_head.weight that differs from %s, and gpt always ties the "
                         "two. To train it so all the same, remove that tensor",
                         path, table);
}

bool gpt_load_weights(const gpt *model, const char *path) {
  gt_weights *weights = gt_weights_open(path);
  if (!weights)
    return false;
  bool loaded =
      has_block(weights, model->config.layers)
          ? gt_fail("%s has more than this model's %d layers", path, (int)model->config.layers)
          : output_is_tied(weights, path) && load_gpt2(model, weights);
  gt_weights_close(weights);
  return loaded;
}
