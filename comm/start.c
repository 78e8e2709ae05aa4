#include "comm/start.h"

#include "comm/cluster.h"
#include "comm/devices.h"
#include "comm/group.h"
#include "comm/host.h"
#include "comm/launcher.h"
#include "comm/mpi.h"
#include "comm/nccl/collectives.h"
#include "comm/rank_mark.h"
#include "comm/simulation.h"
#include "comm/watch/watch.h"
#include "comm/world.h"
#include "runtime/error.h"
#include "runtime/process.h"

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static MPI_Comm error_communicator = MPI_COMM_NULL;
static bool owns_mpi;

/* Waits briefly to learn whether every rank is raising the same error. If so, only rank 0 prints
 * it. */
static bool all_ranks_arrive(void) {
  const double patience_seconds = 5;
  MPI_Request request = MPI_REQUEST_NULL;
  int arrived = 0;
  if (MPI_Ibarrier(error_communicator, &request) != MPI_SUCCESS)
    return false;
  for (double start = MPI_Wtime(); !arrived && MPI_Wtime() - start < patience_seconds;) {
    nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
    if (MPI_Test(&request, &arrived, MPI_STATUS_IGNORE) != MPI_SUCCESS)
      return false;
  }
  return arrived;
}

static void abort_job(const char *message, bool all_ranks) {
  bool together = all_ranks && all_ranks_arrive();
  if (!together || world.rank == 0)
    fprintf(stderr, "gestalt: %s\n", message);
  if (together)
    MPI_Barrier(error_communicator);
  if (together && owns_mpi)
    MPI_Finalize();
  else
    MPI_Abort(world_communicator, EXIT_FAILURE);
  _Exit(EXIT_FAILURE);
}

static bool join_mpi(int *argc, char ***argv, const gt_init_options *options) {
  int initialized = 0;
  int finalized = 0;
  MPI_Initialized(&initialized);
  MPI_Finalized(&finalized);
  if (finalized || (options->use_communicator && !initialized))
    return gt_fail("gt_init: MPI %s", finalized ? "has already been finalised"
                                                : "must be initialised before its communicator is "
                                                  "given. Call MPI_Init first");
  if (launcher_present())
    rank_mark_leave();
  else if (!initialized)
    return true;
  if (!initialized) {
    int provided = 0;
    /* Open MPI would otherwise catch SIGSEGV and its like. */
    setenv("OMPI_MCA_opal_signal", "", 0);
    mpi_check(MPI_Init_thread(argc, argv, MPI_THREAD_FUNNELED, &provided), "MPI_Init_thread");
    owns_mpi = true;
  }
  MPI_Comm given = options->use_communicator ? MPI_Comm_f2c(options->communicator) : MPI_COMM_WORLD;
  if (!given || given == MPI_COMM_NULL)
    return gt_fail("gt_init: %d is not the handle of a communicator. Use MPI_Comm_c2f",
                   options->communicator);
  mpi_check(MPI_Comm_dup(given, &world_communicator), "MPI_Comm_dup");
  mpi_check(MPI_Comm_set_errhandler(world_communicator, MPI_ERRORS_RETURN), "start-up");
  mpi_check(MPI_Comm_dup(world_communicator, &error_communicator), "MPI_Comm_dup");
  MPI_Comm_rank(world_communicator, &world.rank);
  MPI_Comm_size(world_communicator, &world.size);
  error_set_job(world.rank, world.size, world.size > 1 ? abort_job : NULL);
  return true;
}

static void leave_mpi(void) {
  if (world_communicator == MPI_COMM_NULL)
    return;
  error_set_job(world.rank, world.size, NULL);
  MPI_Comm_free(&error_communicator);
  MPI_Comm_free(&world_communicator);
}

/* A forked child keeps its parent's rank number, but it must never call MPI or wait for the watch's
 * thread. Its errors are its own, so they may be returned. */
static void forget_peers(void) {
  world_communicator = MPI_COMM_NULL;
  watching = (watch_settings){0};
  error_set_job(world.rank, 1, NULL);
}

bool world_start(int *argc, char ***argv, const gt_init_options *options) {
  if (world.phase != WORLD_NOT_STARTED)
    return gt_fail("gt_init: Gestalt can be started only once in a process");
  bool started = simulation_is_wanted() ? simulation_start(options)
                                        : join_mpi(argc, argv, options) &&
                                              (options->use_communicator || launcher_agrees()) &&
                                              choose_devices(options);
  if (!started) {
    leave_mpi();
    return false;
  }
  process_watch_forks();
  in_forked_children(forget_peers);
  world.phase = WORLD_RUNNING;
  return true;
}

void world_stop(void) {
  watch_begin_shutdown();
  groups_destroy(device_communicator_destroy);
  host_collectives_stop();
  cluster_set_hosts(NULL);
  leave_mpi();
  if (owns_mpi)
    MPI_Finalize();
  watch_stop();
  world.phase = WORLD_ENDED;
}
