/* The command line. */
#ifndef EXAMPLES_GPT_FLAGS_H
#define EXAMPLES_GPT_FLAGS_H

#include "examples/common/flags.h"
#include "examples/gpt/model.h"

typedef struct flags {
  common_flags common;
  const char **files; /* of every --text or --tokens; flags_free frees the list */
  int file_count;
  bool text, tokens;
  const char *export, *prompt;
  int64_t sample_length;   /* 0 leaves it to the model's size */
  int64_t experts, chosen; /* as given; `config` has those in force */
  int validation_batches;
  gpt_config config; /* with no vocabulary unless a flag, the preset or the weights set one */
  gpt_plan plan;
  gt_schedule schedule;
  int64_t context; /* of a row, which may be less than the model's */
  int micro_batches, token_bits;
  double dropout, temperature, balance;
  bool pack;
} flags;

extern const char FLAGS_HELP[];

/* Call it after gt_init. Fills in the defaults, or ends the job with a message naming the flag. */
flags flags_parse(int argc, char **argv);
void flags_free(flags *f);

#endif
