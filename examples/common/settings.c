#include "examples/common/settings.h"

#include <stdio.h>
#include <string.h>

typedef struct shown {
  char text[32];
} shown;

void settings_add(settings *s, gt_checkpoint *checkpoint, setting added) {
  if (!checkpoint || (s->count == MOST_SETTINGS && !gt_fail("raise MOST_SETTINGS")))
    return;
  added.saved = added.value;
  s->items[s->count] = added;
  gt_checkpoint_add_real(checkpoint, added.name, &s->items[s->count++].saved);
}

void settings_add_common(settings *s, gt_checkpoint *checkpoint, const common_flags *f) {
  settings_add(s, checkpoint, (setting){"--steps", (double)f->steps});
  settings_add(s, checkpoint, (setting){"--warmup", (double)warmup_steps(f)});
  settings_add(s, checkpoint, (setting){"--batch", (double)f->batch});
  settings_add(s, checkpoint, (setting){"--lr", f->lr});
  settings_add(s, checkpoint, (setting){"--autocast", f->precision, AUTOCAST_CHOICES});
}

static shown show(double value, const char *choices) {
  shown result;
  for (int skipped = 0; choices && skipped < value && strchr(choices, '|'); skipped++)
    choices = strchr(choices, '|') + 1;
  if (choices)
    snprintf(result.text, sizeof result.text, "%.*s", (int)strcspn(choices, "|"), choices);
  else
    snprintf(result.text, sizeof result.text, "%.15g", value);
  return result;
}

void settings_warn_of_changes(settings *s, const common_flags *f) {
  for (setting *item = s->items; item < s->items + s->count; item++) {
    if (item->saved != item->value)
      say(f, "warning: %s was %s and is now %s, so the run will not go on as it would have",
          item->name, show(item->saved, item->choices).text, show(item->value, item->choices).text);
    item->saved = item->value;
  }
}
