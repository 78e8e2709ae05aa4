#include "comm/world.h"

#include "comm/private.h"
#include "comm/watch.h"
#include "runtime/dry_run.h"
#include "runtime/error.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define LENGTH(list) (sizeof(list) / sizeof((list)[0]))

world_info world = {.size = 1};
MPI_Comm world_communicator = MPI_COMM_NULL;
static MPI_Comm error_communicator = MPI_COMM_NULL;
static bool owns_mpi;

static const char *const LAUNCHER_MARKS[] = {"OMPI_COMM_WORLD_SIZE", "PMIX_RANK", "PMI_RANK"};
static const char *const TASK_COUNTS[] = {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE",
                                          "SLURM_STEP_NUM_TASKS", "LOCAL_WORLD_SIZE"};

int environment_number(const char *name) {
  const char *text = getenv(name);
  return text ? (int)strtol(text, NULL, 10) : 0;
}

void mpi_check(int status, const char *what) {
  char text[MPI_MAX_ERROR_STRING];
  int length = 0;
  if (status == MPI_SUCCESS)
    return;
  MPI_Error_string(status, text, &length);
  fatal("MPI failed in %s: %s", what, text);
}

/* Waits briefly to learn whether every rank is raising the error, so that it is printed once. */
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

static bool launcher_present(void) {
  for (size_t i = 0; i < LENGTH(LAUNCHER_MARKS); i++)
    if (getenv(LAUNCHER_MARKS[i]))
      return true;
  return false;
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
  if (!initialized && !launcher_present())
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

/* The variable in which the launcher says how many tasks it started, or NULL. */
static const char *task_count_variable(void) {
  for (size_t i = 0; i < LENGTH(TASK_COUNTS); i++)
    if (environment_number(TASK_COUNTS[i]) > 0)
      return TASK_COUNTS[i];
  return NULL;
}

static int launched_tasks(void) {
  const char *variable = task_count_variable();
  return variable ? environment_number(variable) : 1;
}

/* Otherwise each task would quietly do the whole job alone. */
static bool launcher_agrees(void) {
  return launched_tasks() == 1 || world.size > 1 ||
         gt_fail("gt_init: the launcher started %d tasks (%s), but MPI sees one rank. Launch "
                 "with the mpirun of the MPI that Gestalt was built with, or srun --mpi=pmix",
                 launched_tasks(), task_count_variable());
}

static void leave_mpi(void) {
  if (world_communicator == MPI_COMM_NULL)
    return;
  error_set_job(world.rank, world.size, NULL);
  MPI_Comm_free(&error_communicator);
  MPI_Comm_free(&world_communicator);
}

bool world_start(int *argc, char ***argv, const gt_init_options *options) {
  if (world.phase != WORLD_NOT_STARTED)
    return gt_fail("gt_init: Gestalt can be started only once in a process");
  bool started = dry_run_is_wanted() ? dry_run_start(launched_tasks())
                                     : join_mpi(argc, argv, options) &&
                                           (options->use_communicator || launcher_agrees()) &&
                                           choose_devices(options);
  if (!started) {
    leave_mpi();
    return false;
  }
  world.phase = WORLD_RUNNING;
  return true;
}

void world_stop(void) {
  watch_begin_shutdown();
  groups_destroy();
  host_collectives_stop();
  leave_mpi();
  if (owns_mpi)
    MPI_Finalize();
  watch_stop();
  world.phase = WORLD_ENDED;
}

bool world_check(const char *caller) {
  return world.phase == WORLD_RUNNING ||
         gt_fail("%s: called %s", caller,
                 world.phase == WORLD_ENDED ? "after gt_finalize" : "before gt_init");
}

void world_barrier(void) {
  watch_begin("gt_barrier");
  if (world.size > 1 && !dry_run)
    mpi_check(MPI_Barrier(world_communicator), "MPI_Barrier");
  watch_end();
}

void world_all_gather(const void *mine, void *all, int bytes) {
  watch_begin("an agreement on %d bytes from each rank", bytes);
  if (world.size == 1 || dry_run)
    for (size_t rank = 0; rank < (size_t)world.size; rank++)
      memcpy((char *)all + rank * (size_t)bytes, mine, (size_t)bytes);
  else
    mpi_check(MPI_Allgather(mine, bytes, MPI_BYTE, all, bytes, MPI_BYTE, world_communicator),
              "MPI_Allgather");
  watch_end();
}

void world_collect(const char *mine, size_t bytes,
                   void (*receive)(const char *data, size_t bytes, void *context), void *context) {
  enum { PIECE_BYTES = 1 << 20 };
  watch_begin("a collection on rank 0");
  if (world.rank > 0) {
    /* A short piece is the last. */
    for (size_t sent = 0; sent <= bytes; sent += PIECE_BYTES) {
      int piece = bytes - sent < PIECE_BYTES ? (int)(bytes - sent) : PIECE_BYTES;
      mpi_check(MPI_Ssend(mine + sent, piece, MPI_CHAR, 0, 0, world_communicator), "MPI_Ssend");
    }
    watch_end();
    return;
  }
  receive(mine, bytes, context);
  char *data = checked_calloc(PIECE_BYTES, 1);
  for (int rank = 1; rank < world.size; rank++) {
    for (int piece = PIECE_BYTES; piece == PIECE_BYTES;) {
      MPI_Status status;
      mpi_check(MPI_Recv(data, PIECE_BYTES, MPI_CHAR, rank, 0, world_communicator, &status),
                "MPI_Recv");
      MPI_Get_count(&status, MPI_CHAR, &piece);
      receive(data, (size_t)piece, context);
    }
  }
  free(data);
  watch_end();
}
