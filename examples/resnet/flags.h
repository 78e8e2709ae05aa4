#ifndef EXAMPLES_RESNET_FLAGS_H
#define EXAMPLES_RESNET_FLAGS_H

#include "examples/common/flags.h"

typedef enum augmentation { AUGMENT_SWIN, AUGMENT_LIGHT, AUGMENT_OFF } augmentation;

/* Zero leaves a choice to the weights or to the loader. */
typedef struct flags {
  common_flags common;
  const char *images, *classify;
  int depth;
  int64_t size, epochs, max_pixels;
  int workers;
  augmentation augment;
  double crop_fraction;
  bool evaluate, sgd, skip_corrupt, upright, per_shard_statistics, tf32;
} flags;

extern const char FLAGS_HELP[];

/* Ends the job if they are wrong. Without --steps, common.steps is left at 0. */
flags flags_parse(int argc, char **argv);

#endif
