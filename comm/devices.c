#include "comm/devices.h"

#include "comm/launcher.h"
#include "comm/mpi.h"
#include "comm/world.h"
#include "comm/world_collectives.h"
#include "runtime/device.h"
#include "runtime/error.h"

#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The cores in this rank's affinity mask, divided by the number of the host's ranks whose masks
 * overlap it. */
static int share_of_cores(MPI_Comm host) {
  cpu_set_t mine;
  if (sched_getaffinity(0, sizeof mine, &mine))
    return 1;
  int sharers = 1;
  if (host != MPI_COMM_NULL) {
    int ranks = 0;
    MPI_Comm_size(host, &ranks);
    cpu_set_t *all = checked_calloc((size_t)ranks, sizeof mine);
    mpi_check(MPI_Allgather(&mine, sizeof mine, MPI_BYTE, all, sizeof mine, MPI_BYTE, host),
              "start-up");
    sharers = 0;
    for (int i = 0; i < ranks; i++) {
      CPU_AND(&all[i], &all[i], &mine);
      sharers += CPU_COUNT(&all[i]) > 0;
    }
    free(all);
  }
  return sharers > 0 && CPU_COUNT(&mine) > sharers ? CPU_COUNT(&mine) / sharers : 1;
}

/* NCCL refuses two ranks on one GPU unless it believes that they are on different hosts. The
 * variable is set at start-up, because setenv is unsafe once other threads may be reading the
 * environment. */
static void pose_as_own_host(void) {
  char name[32];
  snprintf(name, sizeof name, "gestalt-rank-%d", world.rank);
  setenv("NCCL_HOSTID", name, 1);
}

static void survey_gpus(bool has_gpu) {
  struct survey {
    char uuid[GPU_UUID_BYTES];
    bool has_gpu, leads_host;
  } mine = {.leads_host = world.rank_in_host == 0};
  enum { GPU_BYTES = offsetof(struct survey, leads_host) };
  mine.has_gpu = has_gpu && (world.size == 1 || gpu_uuid(mine.uuid));
  struct survey *all = checked_calloc((size_t)world.size, sizeof mine);
  world_all_gather(&mine, all, sizeof mine);
  world.all_have_gpus = true;
  bool shares = false;
  for (int a = 0; a < world.size; a++) {
    world.all_have_gpus &= all[a].has_gpu;
    world.hosts += all[a].leads_host;
    shares |= mine.has_gpu && a != world.rank && !memcmp(&all[a], &mine, GPU_BYTES);
  }
  if (shares && !getenv("NCCL_HOSTID")) {
    pose_as_own_host();
    world.warns_of_shared_gpu = true;
    for (int a = 0; a < world.rank; a++)
      for (int b = a + 1; b < world.size; b++)
        world.warns_of_shared_gpu &= !all[a].has_gpu || memcmp(&all[a], &all[b], GPU_BYTES) != 0;
  }
  free(all);
}

bool choose_devices(const gt_init_options *options) {
  MPI_Comm host = MPI_COMM_NULL;
  if (world.size > 1) {
    mpi_check(MPI_Comm_split_type(world_communicator, MPI_COMM_TYPE_SHARED, world.rank,
                                  MPI_INFO_NULL, &host),
              "MPI_Comm_split_type");
    MPI_Comm_rank(host, &world.rank_in_host);
  }
  int share = share_of_cores(host);
  int asked = environment_number("OMP_NUM_THREADS");
  settings.cpu_threads = asked > 0 ? asked : share;
  if (host != MPI_COMM_NULL)
    MPI_Comm_free(&host);

  int gpus = gpu_count();
  if (options->use_gpu && (options->gpu < 0 || options->gpu >= gpus))
    return fail_alone("gt_init: GPU %d was asked for, but %d are visible", options->gpu, gpus);
  if (gpus > 0)
    gpu_choose(options->use_gpu ? options->gpu : world.rank_in_host % gpus);
  survey_gpus(gpus > 0);
  return true;
}
