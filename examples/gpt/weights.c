#include "examples/gpt/weights.h"

#include "examples/gpt/config_file.h"
#include "examples/gpt/names.h"

#include <stdio.h>

typedef struct source {
  const char *path;
  gt_weights *weights;
  naming names;
} source;

static source open_source(const char *path) {
  return (source){path, gt_weights_open(path)};
}

static void choose_names(source *s, const gpt_config *config) {
  s->names = their_naming(config, true);
  if (!gt_weights_find(s->weights, s->names.rules[0].stored, NULL, NULL))
    s->names = their_naming(config, false);
}

/* A size of what is stored for one of our names, under that or under theirs. 0 if nothing is. */
static int64_t stored_size(const source *s, const char *ours, int dim) {
  char theirs[NAME_BYTES];
  gt_shape shape = {0};
  if (!their_name(&s->names, ours, theirs) || !gt_weights_find(s->weights, theirs, &shape, NULL))
    gt_weights_find(s->weights, ours, &shape, NULL);
  return dim < shape.ndim ? shape.dims[dim] : 0;
}

static bool has_block(const source *s, int64_t index) {
  char ours[NAME_BYTES];
  snprintf(ours, sizeof ours, "blocks.%d.norm1.weight", (int)index);
  return stored_size(s, ours, 0) > 0;
}

/* 0 unless the weights are a checkpoint that has it. */
static int64_t saved_count(const source *s, const char *variable) {
  double saved = 0;
  gt_weights_find_variable(s->weights, variable, &saved);
  return saved >= 1 && saved <= INT32_MAX ? (int64_t)saved : 0;
}

static void read_settings(const source *s, gpt_config *config) {
  const int64_t saved_heads = saved_count(s, GPT_HEADS_VARIABLE);
  for (const llama_setting *each = LLAMA_SETTINGS; config->is_llama && each->key; each++)
    gt_weights_find_variable(s->weights, each->key, llama_setting_in(config, each));
  gpt_read_config_file(s->path, config);
  if (config->heads && saved_heads && config->heads != saved_heads && gt_rank() == 0)
    fprintf(stderr, "warning: %s was trained with %d heads, but config.json's %d are used\n",
            s->path, (int)saved_heads, (int)config->heads);
  if (!config->heads)
    config->heads = saved_heads;
}

static void measure_llama(const source *s, gpt_config *config) {
  const int64_t queries = stored_size(s, "blocks.0.q.weight", 0);
  const int64_t keys = stored_size(s, "blocks.0.k.weight", 0);
  if (!config->heads) {
    gt_fail("%s does not say how many heads it has. Put the model's config.json beside it",
            s->path);
    return;
  }
  config->head_size = queries / config->heads;
  config->key_heads = config->head_size ? keys / config->head_size : 0;
  if (queries % config->heads || !config->key_heads || config->heads % config->key_heads)
    gt_fail("%s has %d queries and %d keys, which do not make %d heads. Check num_attention_heads "
            "in its config.json",
            s->path, (int)queries, (int)keys, (int)config->heads);
  config->hidden = stored_size(s, "blocks.0.up.weight", 0);
  config->norms_heads = stored_size(s, "blocks.0.q_norm.weight", 0) > 0;
  config->is_tied |= !stored_size(s, "head.weight", 0);
  if (!config->context)
    config->context = saved_count(s, "--context");
}

static void measure_experts(const source *s, gpt_config *config) {
  config->experts = stored_size(s, "blocks.0.experts.down", 0);
  if (config->experts)
    config->hidden = stored_size(s, "blocks.0.experts.down", 2);
  else if (!stored_size(s, "blocks.0.up.weight", 0) && config->chosen)
    gt_fail("%s stores each expert apart, and gpt reads a layer's as one tensor. In transformers, "
            "write them so with save_pretrained(DIR, save_original_format=False)",
            s->path);
  if (!config->chosen)
    config->chosen = saved_count(s, "--chosen");
}

gpt_config gpt_stored_config(const char *path) {
  gpt_config config = {.is_llama = true};
  source s = open_source(path);
  if (!s.weights)
    return config;
  choose_names(&s, &config);
  config.is_llama = stored_size(&s, "blocks.0.q.weight", 0) > 0;
  choose_names(&s, &config);
  config.vocabulary = stored_size(&s, "tokens.weight", 0);
  config.width = stored_size(&s, "tokens.weight", 1);
  config.context = stored_size(&s, "positions.weight", 0);
  if (!config.width || !(config.is_llama || config.context))
    gt_fail("%s is not a GPT-2 or a Llama: it lacks the tables wte.weight and wpe.weight, or "
            "embed_tokens.weight and a q_proj",
            path);
  while (has_block(&s, config.layers))
    config.layers++;
  read_settings(&s, &config);
  if (config.is_llama)
    measure_llama(&s, &config);
  measure_experts(&s, &config);
  gt_weights_close(s.weights);
  return config;
}

/* A tied output layer is the table of tokens, which may be stored again as lm_head. */
static bool output_is_tied(const source *s, bool is_llama) {
  const char *table = s->names.rules[0].stored;
  gt_shape shapes[2] = {0};
  if (!gt_weights_find(s->weights, "lm_head.weight", &shapes[0], NULL) ||
      !gt_weights_find(s->weights, table, &shapes[1], NULL))
    return true;
  bool same = shapes[0].ndim == 2 && shapes[1].ndim == 2 &&
              shapes[0].dims[0] == shapes[1].dims[0] && shapes[0].dims[1] == shapes[1].dims[1];
  if (same) {
    gt_scope scope = gt_scope_begin();
    const gt_layout rows = GT_ON(gt_placement_all(GT_CPU), GT_S(0));
    gt_tensor head = gt_weights_read(s->weights, "lm_head.weight", GT_F32, rows);
    gt_tensor differs = gt_ne(head, gt_weights_read(s->weights, table, GT_F32, rows));
    same = gt_item(gt_any(differs, GT_ALL_DIMS, false)) == 0;
    gt_scope_end(scope);
  }
  return same ||
         gt_fail("%s has an lm_head.weight that differs from %s, and %s", s->path, table,
                 is_llama ? "its config.json ties the two. Set tie_word_embeddings to false"
                          : "gpt always ties the two in a GPT-2. To train it so all the same, "
                            "remove that tensor");
}

bool gpt_load_weights(const gpt *model, const char *path) {
  const gpt_config *config = &model->config;
  source s = open_source(path);
  if (!s.weights)
    return false;
  choose_names(&s, config);
  const bool loaded =
      has_block(&s, config->layers)
          ? gt_fail("%s has more than this model's %d layers", path, (int)config->layers)
          : (!config->is_tied || output_is_tied(&s, config->is_llama)) &&
                gt_model_load(model->parameters, s.weights,
                              GT_OPTIONS(gt_load_options, .rules = s.names.rules,
                                         .rule_count = s.names.count));
  gt_weights_close(s.weights);
  return loaded;
}
