/* Hugging Face's names and arrangements of this model's parameters. */
#ifndef EXAMPLES_GPT_NAMES_H
#define EXAMPLES_GPT_NAMES_H

#include "examples/gpt/model.h"

enum { MOST_RULES = 24, NAME_BYTES = 96 };

/* Each rule has one star at most, for the layer. The first is that of the table of tokens. */
typedef struct naming {
  gt_weight_rule rules[MOST_RULES];
  int count;
} naming;

/* For a model that was saved with its output layer. Without `prefixed`, for one saved without. */
naming their_naming(const gpt_config *config, bool prefixed);

/* The rule for one of our names, or NULL. Fills in their name. */
const gt_weight_rule *their_name(const naming *n, const char *ours, char theirs[NAME_BYTES]);

#endif
