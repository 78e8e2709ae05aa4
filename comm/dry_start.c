#include "comm/dry_start.h"

#include "comm/launcher.h"
#include "comm/world.h"
#include "runtime/device.h"
#include "runtime/error.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_RANKS = 1 << 20 };

static const char *setting(const char *name) {
  const char *text = getenv(name);
  return text && *text ? text : NULL;
}

static bool read_number(const char *name, const char *meaning, int least, int most, int *number) {
  const char *text = setting(name);
  char *end = NULL;
  long value = text ? strtol(text, &end, 10) : least;
  if ((text && *end) || value < least || value > most)
    return gt_fail("gt_init: %s is \"%s\", but must be %s, from %d to %d", name, text, meaning,
                   least, most);
  *number = (int)value;
  return true;
}

bool dry_run_is_wanted(void) {
  return setting("GESTALT_DRY_RUN");
}

bool dry_run_start(void) {
  const char *device = setting("GESTALT_DRY_RUN_DEVICE");
  int size = 1;
  int rank = 0;
  if (!read_number("GESTALT_DRY_RUN", "a number of ranks", 1, MOST_RANKS, &size) ||
      !read_number("GESTALT_DRY_RUN_RANK", "the rank to play", 0, size - 1, &rank))
    return false;
  if (device && strcmp(device, "cpu") != 0 && strcmp(device, "cuda") != 0)
    return gt_fail("gt_init: GESTALT_DRY_RUN_DEVICE is \"%s\", but must be cpu or cuda", device);
  if (launched_tasks() > 1)
    return gt_fail("gt_init: a dry run is one process, but the launcher started %d. Run the "
                   "program by itself, or unset GESTALT_DRY_RUN",
                   launched_tasks());
  settings.no_kernels = true;
  world.no_peers = true;
  world.simulation = "dry run";
  world.size = size;
  world.rank = world.rank_in_host = rank;
  world.hosts = 1;
  world.all_have_gpus = device ? !strcmp(device, "cuda") : gpu_count() > 0;
  error_set_job(rank, size, NULL);
  return true;
}
