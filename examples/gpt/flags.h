/* The command line. */
#ifndef EXAMPLES_GPT_FLAGS_H
#define EXAMPLES_GPT_FLAGS_H

#include "examples/common/flags.h"
#include "examples/gpt/model.h"

typedef struct flags {
  common_flags common;
  const char *text, *tokens;
  gpt_config config; /* with no vocabulary unless a flag, the preset or the weights set one */
  gpt_plan plan;
  gt_schedule schedule;
  int64_t context; /* of a row, which may be less than the model's */
  int micro_batches, token_bits;
  double dropout;
  bool pack;
} flags;

extern const char FLAGS_HELP[];

/* Call it after gt_init. Fills in the defaults, or ends the job with a message naming the flag. */
flags flags_parse(int argc, char **argv);

#endif
