/* The command line. */
#ifndef EXAMPLES_GPT_FLAGS_H
#define EXAMPLES_GPT_FLAGS_H

#include "examples/gpt/trainer.h"

typedef struct flags {
  const char *text;
  gpt_config config;
  trainer_settings training;
  int64_t steps, batch, dp, tp, seed;
  gt_device device;
  bool pack, json, help;
} flags;

extern const char FLAGS_HELP[];

/* Call it after gt_init. Fills in the defaults, or ends the job with a message naming the flag. */
flags flags_parse(int argc, char **argv);

#endif
