#include "examples/gpt/config_file.h"

#include <errno.h>
#include <jansson.h>
#include <math.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* The values that this model computes with. Hugging Face has three names for one GELU. */
static const char GPT2_FIXED[] =
    "{\"activation_function\": [\"gelu_new\", \"gelu_pytorch_tanh\", \"gelu_fast\"],"
    " \"layer_norm_epsilon\": [1e-5],"
    " \"scale_attn_weights\": [true],"
    " \"scale_attn_by_inverse_layer_idx\": [false],"
    " \"tie_word_embeddings\": [true]}";
static const char LLAMA_FIXED[] =
    "{\"model_type\": [\"llama\", \"mistral\", \"qwen3\", \"mixtral\", \"qwen3_moe\"],"
    " \"norm_topk_prob\": [true], \"decoder_sparse_step\": [1.0], \"mlp_only_layers\": [[], null],"
    " \"hidden_act\": [\"silu\"],"
    " \"attention_bias\": [false], \"mlp_bias\": [false],"
    " \"sliding_window\": [null], \"quantization_config\": [null],"
    " \"partial_rotary_factor\": [1.0],"
    " \"rope_type\": [\"default\", \"llama3\"], \"type\": [\"default\", \"llama3\"]}";

const llama_setting LLAMA_SETTINGS[] = {
    {"rms_norm_eps", offsetof(gpt_config, epsilon)},
    {"rope_theta", offsetof(gpt_config, rotary_base)},
    {"factor", offsetof(gpt_config, stretch.factor)},
    {"low_freq_factor", offsetof(gpt_config, stretch.few_turns)},
    {"high_freq_factor", offsetof(gpt_config, stretch.many_turns)},
    {"original_max_position_embeddings", offsetof(gpt_config, stretch.context)},
    {NULL}};

void find_beside(const char *weights_path, const char *name, char path[PATH_MAX]) {
  struct stat status;
  const char *slash = strrchr(weights_path, '/');
  if (!stat(weights_path, &status) && S_ISDIR(status.st_mode))
    snprintf(path, PATH_MAX, "%s/%s", weights_path, name);
  else
    snprintf(path, PATH_MAX, "%.*s%s", slash ? (int)(slash + 1 - weights_path) : 0, weights_path,
             name);
}

/* NULL if there is no such file. */
static json_t *read_object(const char *path, size_t decoding) {
  char mark[4] = "";
  json_error_t error;
  FILE *file = fopen(path, "r");
  if (!file && errno != ENOENT)
    gt_fail("cannot open %s: %s", path, strerror(errno));
  if (!file)
    return NULL;
  if (!fgets(mark, sizeof mark, file) || strcmp(mark, "\xEF\xBB\xBF") != 0)
    rewind(file);
  json_t *root = json_loadf(file, decoding, &error);
  fclose(file);
  if (!root)
    gt_fail("%s is not JSON in UTF-8: at line %d, %s", path, error.line, error.text);
  else if (!json_is_object(root))
    gt_fail("%s is not a JSON object", path);
  return root;
}

static void check_setting(const char *path, const char *key, const json_t *value,
                          const json_t *allowed, const char *kind) {
  const size_t format = JSON_ENCODE_ANY | JSON_REAL_PRECISION(15);
  for (size_t i = 0; i < json_array_size(allowed); i++)
    if (json_equal(value, json_array_get(allowed, i)))
      return;
  char *theirs = json_dumps(value, format);
  char *ours = json_dumps(allowed, format | JSON_EMBED);
  gt_fail("%s sets \"%s\" to %s, and gpt has only %s. To train it as a plain %s all the same, "
          "remove that setting",
          path, key, theirs, ours, kind);
  free(theirs);
  free(ours);
}

static void check_settings(const char *path, const json_t *file, bool is_llama) {
  json_t *fixed = json_loads(is_llama ? LLAMA_FIXED : GPT2_FIXED, 0, NULL);
  const char *key = NULL;
  json_t *allowed = NULL;
  json_object_foreach(fixed, key, allowed) {
    if (json_object_get(file, key))
      check_setting(path, key, json_object_get(file, key), allowed, is_llama ? "Llama" : "GPT-2");
  }
  json_decref(fixed);
}

/* 0 if it is left out. */
static int64_t read_count(const char *path, const json_t *file, const char *key) {
  const json_t *value = json_object_get(file, key);
  const double count = json_number_value(value);
  if (count >= 1 && count <= INT_MAX && count == floor(count))
    return (int64_t)count;
  if (value)
    gt_fail("%s: %s must be a whole number, and at least 1", path, key);
  return 0;
}

static void read_llama(const char *path, const json_t *file, gpt_config *config) {
  if (json_object_get(file, "model_type")) { /* Hugging Face's defaults */
    config->epsilon = 1e-6;
    config->rotary_base = 10000;
  }
  for (const llama_setting *each = LLAMA_SETTINGS; each->key; each++) {
    const json_t *value = json_object_get(file, each->key);
    if (value && !(json_number_value(value) > 0))
      gt_fail("%s: %s must be a positive number", path, each->key);
    if (value)
      *llama_setting_in(config, each) = json_number_value(value);
  }
  const gpt_stretch *s = &config->stretch;
  if (s->factor > 0 && !(s->context > 0 && s->many_turns > s->few_turns))
    gt_fail("%s scales its positions, and so needs original_max_position_embeddings, and a "
            "high_freq_factor above its low_freq_factor",
            path);
  config->heads = read_count(path, file, "num_attention_heads");
  config->context = read_count(path, file, "max_position_embeddings");
  config->chosen = read_count(path, file, "num_experts_per_tok");
  config->is_tied = json_is_true(json_object_get(file, "tie_word_embeddings"));
}

void gpt_read_config_file(const char *weights_path, gpt_config *config) {
  char path[PATH_MAX];
  find_beside(weights_path, "config.json", path);
  json_t *file = read_object(path, JSON_DECODE_INT_AS_REAL);
  /* Versions of transformers keep the rotation's settings at the top, or under one of these. */
  json_object_update_new(file, json_deep_copy(json_object_get(file, "rope_parameters")));
  json_object_update_new(file, json_deep_copy(json_object_get(file, "rope_scaling")));
  check_settings(path, file, config->is_llama);
  if (config->is_llama)
    read_llama(path, file, config);
  else
    config->heads = read_count(path, file, "n_head");
  json_decref(file);
}

static json_t *describe_gpt2(const gpt_config *c) {
  return json_pack("{ss s[s] sI sI sI sI}", "model_type", "gpt2", "architectures",
                   "GPT2LMHeadModel", "n_positions", (json_int_t)c->context, "n_embd",
                   (json_int_t)c->width, "n_head", (json_int_t)c->heads, "n_layer",
                   (json_int_t)c->layers);
}

static json_t *describe_llama(const gpt_config *c) {
  const struct {
    const char *key;
    int64_t value;
  } sizes[] = {{"max_position_embeddings", c->context},
               {"hidden_size", c->width},
               {"intermediate_size", c->hidden},
               {"num_hidden_layers", c->layers},
               {"num_attention_heads", c->heads},
               {"num_key_value_heads", c->key_heads},
               {"head_dim", c->head_size}};
  static const char *const KINDS[][2] = {{"llama", "LlamaForCausalLM"},
                                         {"qwen3", "Qwen3ForCausalLM"},
                                         {"mixtral", "MixtralForCausalLM"},
                                         {"qwen3_moe", "Qwen3MoeForCausalLM"}};
  const char *const *kind = KINDS[c->norms_heads + 2 * (c->experts > 0)];
  json_t *file = json_pack("{ss s[s] sf sf}", "model_type", kind[0], "architectures", kind[1],
                           "rms_norm_eps", c->epsilon, "rope_theta", c->rotary_base);
  for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++)
    json_object_set_new(file, sizes[i].key, json_integer(sizes[i].value));
  if (c->experts && c->norms_heads)
    json_object_update_new(file, json_pack("{sI sI sb}", "num_experts", (json_int_t)c->experts,
                                           "moe_intermediate_size", (json_int_t)c->hidden,
                                           "norm_topk_prob", true));
  else if (c->experts)
    json_object_set_new(file, "num_local_experts", json_integer(c->experts));
  const gpt_stretch *s = &c->stretch;
  if (s->factor > 0)
    json_object_set_new(file, "rope_scaling",
                        json_pack("{ss sf sf sf sI}", "rope_type", "llama3", "factor", s->factor,
                                  "low_freq_factor", s->few_turns, "high_freq_factor",
                                  s->many_turns, "original_max_position_embeddings",
                                  (json_int_t)s->context));
  return file;
}

void gpt_write_config_file(const gpt_config *config, const char *weights_path, const char *folder) {
  char path[PATH_MAX];
  json_t *file = NULL;
  if (weights_path) {
    find_beside(weights_path, "config.json", path);
    file = read_object(path, 0);
  }
  if (!json_object_get(file, "model_type")) {
    json_decref(file);
    file = (config->is_llama ? describe_llama : describe_gpt2)(config);
    json_object_update_new(file, json_pack("{sn sn}", "bos_token_id", "eos_token_id"));
  }
  json_object_update_new(file,
                         json_pack("{sI sb ss ss}", "vocab_size", (json_int_t)config->vocabulary,
                                   "tie_word_embeddings", config->is_tied, "dtype", "float32",
                                   "torch_dtype", "float32"));
  if (config->experts)
    json_object_set_new(file, "num_experts_per_tok", json_integer(config->chosen));
  write_json(file, folder, "config.json");
}

/* What was there may be a link into Hugging Face's cache, and so is not written through. */
void write_json(json_t *value, const char *folder, const char *name) {
  char path[PATH_MAX];
  find_beside(folder, name, path);
  unlink(path);
  if (json_dump_file(value, path, JSON_INDENT(2) | JSON_REAL_PRECISION(15)))
    gt_fail("cannot write %s: %s", path, strerror(errno));
  json_decref(value);
}
