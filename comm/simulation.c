#include "comm/simulation.h"

#include "comm/cluster.h"
#include "comm/devices.h"
#include "comm/group.h"
#include "comm/launcher.h"
#include "comm/world.h"
#include "runtime/device.h"
#include "runtime/error.h"
#include "runtime/prediction.h"
#include "runtime/process.h"

#include <stdio.h>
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

bool simulation_is_wanted(void) {
  return setting("GESTALT_DRY_RUN") || setting("GESTALT_REHEARSE");
}

static void begin_predicting(void) {
  prediction_stop();
  prediction = (prediction_state){.on = true,
                                  .launch_seconds = cluster.launch_seconds,
                                  .held_share = (double)cluster.multiprocessors /
                                                cluster.gpu_multiprocessors};
}

static void play(const char *kind, int rank, int size) {
  const int per_host = cluster.gpus_per_host ? cluster.gpus_per_host : size;
  cluster_set_hosts(NULL);
  world.no_peers = true;
  world.simulation = kind;
  world.size = size;
  world.rank = rank;
  world.rank_in_host = rank % per_host;
  world.hosts = (size + per_host - 1) / per_host;
}

static bool begin_dry_run(void) {
  const char *device = setting("GESTALT_DRY_RUN_DEVICE");
  if (device && strcmp(device, "cpu") != 0 && strcmp(device, "cuda") != 0)
    return gt_fail("gt_init: GESTALT_DRY_RUN_DEVICE is \"%s\", but must be cpu or cuda", device);
  settings.no_kernels = true;
  world.has_background = true;
  world.all_have_gpus = device ? !strcmp(device, "cuda") : cluster.gpus_per_host || gpu_count() > 0;
  if (cluster.gpus_per_host)
    begin_predicting();
  return true;
}

bool simulation_start(const gt_init_options *options) {
  const bool is_dry = setting("GESTALT_DRY_RUN");
  const char *kind = is_dry ? "dry run" : "rehearsal";
  const char *variable = is_dry ? "GESTALT_DRY_RUN" : "GESTALT_REHEARSE";
  int size = 1;
  int rank = 0;
  if (is_dry && setting("GESTALT_REHEARSE"))
    return gt_fail("gt_init: GESTALT_DRY_RUN and GESTALT_REHEARSE are both set. Unset one");
  if (!read_number(variable, "a number of ranks", 1, MOST_RANKS, &size) ||
      !read_number(is_dry ? "GESTALT_DRY_RUN_RANK" : "GESTALT_REHEARSE_RANK", "the rank to play", 0,
                   size - 1, &rank) ||
      (setting("GESTALT_CLUSTER") &&
       !cluster_read("gt_init: GESTALT_CLUSTER", setting("GESTALT_CLUSTER"))))
    return false;
  if (launched_tasks() > 1)
    return gt_fail("gt_init: a %s is one process, but the launcher started %d. Run the "
                   "program by itself, or unset %s",
                   kind, launched_tasks(), variable);
  if (!(is_dry ? begin_dry_run() : choose_devices(options)))
    return false;
  play(kind, rank, size);
  error_set_job(rank, size, NULL);
  if (!is_dry)
    fprintf(stderr,
            "gestalt: this is a rehearsal of rank %d of %d. Only its time and memory are real: "
            "global floats read as 0, and nothing is saved\n",
            rank, size);
  return true;
}

/* The rank stays the same, so the placements, groups and plans that exist stay right. */
bool simulation_take_over(int ranks, const char *name) {
  if (!process_is_forked || world.rank != 0)
    return gt_fail("gt_become_dry_run: only a forked child of rank 0 can become a dry run");
  if (ranks < 1 || ranks > MOST_RANKS)
    return gt_fail("gt_become_dry_run: the ranks must number from 1 to %d, not %d", MOST_RANKS,
                   ranks);
  if (!cluster_read("the cluster", name ? name : "h100"))
    return false;
  settings.no_kernels = world.all_have_gpus = world.has_background = true;
  begin_predicting();
  play("dry run", 0, ranks);
  groups_forget_all_ranks();
  return true;
}
