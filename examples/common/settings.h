/* The settings that shape a run. A checkpoint keeps them, so that a resumed run can tell of those
 * that have changed. */
#ifndef EXAMPLES_COMMON_SETTINGS_H
#define EXAMPLES_COMMON_SETTINGS_H

#include "examples/common/flags.h"

enum { MOST_SETTINGS = 32 };

typedef struct setting {
  const char *name; /* such as "--batch" */
  double value;
  const char *choices; /* as for read_choice, if the value is a position among them */
  double saved;
} setting;

/* A zeroed one is empty. It must not be moved. */
typedef struct settings {
  setting items[MOST_SETTINGS];
  int count;
} settings;

/* Both do nothing if the checkpoint is NULL. */
void settings_add(settings *s, gt_checkpoint *checkpoint, setting added);
void settings_add_common(settings *s, gt_checkpoint *checkpoint, const common_flags *f);

/* Call it after restoring. Later saves keep the new values. */
void settings_warn_of_changes(settings *s, const common_flags *f);

#endif
