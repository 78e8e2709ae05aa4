#include "examples/gpt/names.h"

#include <fnmatch.h>
#include <stdio.h>
#include <string.h>

static const naming LLAMA = {{
    {"tokens.weight", "model.embed_tokens.weight"},
    {"norm.weight", "model.norm.weight"},
    {"head.weight", "lm_head.weight"},
    {"blocks.*.norm1.weight", "model.layers.*.input_layernorm.weight"},
    {"blocks.*.q.weight", "model.layers.*.self_attn.q_proj.weight"},
    {"blocks.*.k.weight", "model.layers.*.self_attn.k_proj.weight"},
    {"blocks.*.v.weight", "model.layers.*.self_attn.v_proj.weight"},
    {"blocks.*.q_norm.weight", "model.layers.*.self_attn.q_norm.weight"},
    {"blocks.*.k_norm.weight", "model.layers.*.self_attn.k_norm.weight"},
    {"blocks.*.proj.weight", "model.layers.*.self_attn.o_proj.weight"},
    {"blocks.*.norm2.weight", "model.layers.*.post_attention_layernorm.weight"},
    {"blocks.*.gate.weight", "model.layers.*.mlp.gate_proj.weight"},
    {"blocks.*.up.weight", "model.layers.*.mlp.up_proj.weight"},
    {"blocks.*.down.weight", "model.layers.*.mlp.down_proj.weight"},
    {"blocks.*.router.weight", "model.layers.*.mlp.gate.weight"},
    {"blocks.*.experts.down", "model.layers.*.mlp.experts.down_proj"},
}};

/* Hugging Face keeps a layer's weight as [in, out], and all the queries before all the keys. Here
 * it is [out, in], and a head's query, key and value are together, so that a split keeps them so.
 */
static naming gpt2_naming(int64_t width, int64_t heads) {
  const gt_dims transposed = GT_DIMS(1, 0);
  return (naming){{
      {"tokens.weight", "transformer.wte.weight"},
      {"positions.weight", "transformer.wpe.weight"},
      {"norm.weight", "transformer.ln_f.weight"},
      {"norm.bias", "transformer.ln_f.bias"},
      {"blocks.*.norm1.weight", "transformer.h.*.ln_1.weight"},
      {"blocks.*.norm1.bias", "transformer.h.*.ln_1.bias"},
      {"blocks.*.qkv.weight", "transformer.h.*.attn.c_attn.weight",
       GT_SHAPE(width, 3, heads, width / heads), GT_DIMS(2, 1, 3, 0)},
      {"blocks.*.qkv.bias", "transformer.h.*.attn.c_attn.bias", GT_SHAPE(3, heads, width / heads),
       GT_DIMS(1, 0, 2)},
      {"blocks.*.proj.weight", "transformer.h.*.attn.c_proj.weight", .order = transposed},
      {"blocks.*.proj.bias", "transformer.h.*.attn.c_proj.bias"},
      {"blocks.*.norm2.weight", "transformer.h.*.ln_2.weight"},
      {"blocks.*.norm2.bias", "transformer.h.*.ln_2.bias"},
      {"blocks.*.up.weight", "transformer.h.*.mlp.c_fc.weight", .order = transposed},
      {"blocks.*.up.bias", "transformer.h.*.mlp.c_fc.bias"},
      {"blocks.*.down.weight", "transformer.h.*.mlp.c_proj.weight", .order = transposed},
      {"blocks.*.down.bias", "transformer.h.*.mlp.c_proj.bias"},
  }};
}

naming their_naming(const gpt_config *config, bool prefixed) {
  const char *prefix = config->is_llama ? "model." : "transformer.";
  naming n =
      config->is_llama ? LLAMA : gpt2_naming(config->width, config->heads ? config->heads : 1);
  while (n.rules[n.count].name)
    n.count++;
  if (config->is_llama)
    n.rules[n.count++] =
        (gt_weight_rule){"blocks.*.experts.gate_up", "model.layers.*.mlp.experts.gate_up_proj",
                         GT_SHAPE(config->experts, 2, config->hidden, config->width)};
  for (int i = 0; i < n.count; i++)
    if (!prefixed && !strncmp(n.rules[i].stored, prefix, strlen(prefix)))
      n.rules[i].stored += strlen(prefix);
  return n;
}

const gt_weight_rule *their_name(const naming *n, const char *ours, char theirs[NAME_BYTES]) {
  const gt_weight_rule *rule = n->rules;
  while (rule->name && fnmatch(rule->name, ours, 0) != 0)
    rule++;
  if (!rule->name)
    return NULL;
  const char *star = strchr(rule->stored, '*');
  const char *layer = ours + strcspn(rule->name, "*");
  snprintf(theirs, NAME_BYTES, "%.*s%.*s%s", (int)strcspn(rule->stored, "*"), rule->stored,
           (int)strcspn(layer, "."), layer, star ? star + 1 : "");
  return rule;
}
