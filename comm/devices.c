#include "comm/devices.h"

#include "comm/cluster.h"
#include "comm/launcher.h"
#include "comm/mpi.h"
#include "comm/nccl/collectives.h"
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

/* `host` is the lowest rank on this one's host. */
static void survey_gpus(bool has_gpu, int host) {
  struct survey {
    char uuid[GPU_UUID_BYTES];
    bool has_gpu, orders_launches;
    int host;
  } mine;
  enum { GPU_BYTES = offsetof(struct survey, orders_launches) };
  memset(&mine, 0, sizeof mine);
  mine.host = host;
  mine.orders_launches = device_can_order_launches();
  mine.has_gpu = has_gpu && (world.size == 1 || gpu_uuid(mine.uuid));
  struct survey *all = checked_calloc((size_t)world.size, sizeof mine);
  world_all_gather(&mine, all, sizeof mine);
  int *hosts = checked_calloc((size_t)world.size, sizeof *hosts);
  world.all_have_gpus = world.has_background = true;
  bool shares = false;
  for (int a = 0; a < world.size; a++) {
    world.all_have_gpus &= all[a].has_gpu;
    world.has_background &= all[a].orders_launches;
    world.hosts += all[a].host == a;
    hosts[a] = all[a].host;
    shares |= mine.has_gpu && a != world.rank && !memcmp(&all[a], &mine, GPU_BYTES);
  }
  cluster_set_hosts(hosts);
  if (world.has_background && has_gpu && world.size > 1)
    device_order_launches();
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
  int first_in_host = world.rank;
  if (world.size > 1) {
    mpi_check(MPI_Comm_split_type(world_communicator, MPI_COMM_TYPE_SHARED, world.rank,
                                  MPI_INFO_NULL, &host),
              "MPI_Comm_split_type");
    MPI_Comm_rank(host, &world.rank_in_host);
    mpi_check(MPI_Bcast(&first_in_host, 1, MPI_INT, 0, host), "start-up");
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
  survey_gpus(gpus > 0, first_in_host);
  return true;
}
