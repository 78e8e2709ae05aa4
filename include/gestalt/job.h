/* Starting and ending a job, and its settings.
 *
 * A call before gt_init or after gt_finalize is an error, unless it involves no tensor, placement
 * or rank: settings other than the seed, errors, counters, names, constants, scopes, image
 * folders and token files need no job. What a job made may still be destroyed or closed after it.
 */
#ifndef GESTALT_JOB_H
#define GESTALT_JOB_H

#include "gestalt/types.h"

GT_BEGIN_DECLS

typedef struct gt_init_options {
  size_t size;
  /* Run on the caller's own communicator, given as MPI_Comm_c2f(communicator). */
  bool use_communicator;
  int communicator;
  /* Use this CUDA device. The default is the rank within its host, modulo the GPUs that it sees. */
  bool use_gpu;
  int gpu;
} gt_init_options;

/* Collective. Starts the job, as one rank if no launcher started the program. Both arguments may be
 * NULL. MPI is initialised only if a launcher is present and the caller has not done so, and no
 * signal handler is installed. Gestalt can be started once in a process. A program that a rank
 * starts is a job of one rank. A forked child can use local tensors on the CPU, and no more. */
bool gt_init(int *argc, char ***argv);
bool gt_init_with(const gt_init_options *options);

/* Collective. Releases every graph and tensor, and finalises MPI if gt_init initialised it. */
void gt_finalize(void);

/* Local. */
int gt_rank(void);
int gt_world_size(void);
/* Local. This rank's number among those of its host, and the number of hosts. A dry run has one. */
int gt_local_rank(void);
int gt_host_count(void);
/* Local. GT_CUDA if every rank has a GPU, and otherwise GT_CPU. */
gt_device gt_default_device(void);
/* Local. The model of this rank's GPU, or NULL if it has none. */
const char *gt_gpu_name(void);
/* Local. The bytes of memory that this rank's GPU has, or 0 if it has none. In a dry run with
 * a cluster, those of the cluster's GPU. */
size_t gt_gpu_memory(void);

/* Local. That of the library which is loaded, such as "0.1.0". */
const char *gt_version(void);

/* Local. On rank 0, or the rank that is rehearsed, prints a line to standard output and flushes it.
 */
void gt_report(const char *format, ...) GT_PRINTF(1, 2);

/* Local. Waits for this rank's GPU, and raises any error that a kernel found.
 * @python cuda.synchronize */
bool gt_synchronize(void);
/* Collective. gt_synchronize, then waits for every rank.
 * @python comm.barrier */
bool gt_barrier(void);

/* Collective, with no communication. Restarts the random numbers. The seed is 0 at first. Local
 * tensors use each rank's own seed. Global ones use rank 0's, which their next draw fetches.
 * @python gestalt.manual_seed */
void gt_manual_seed(uint64_t seed);

/* Where the random numbers have got to, on both devices. It may be stored, and used in another job
 * of any size. */
typedef struct gt_rng_state {
  uint64_t global_seed, global_draws;
  uint64_t local_seed, local_draws;
  bool awaits_seed; /* the next global draw is to fetch rank 0's seed */
} gt_rng_state;

/* Local.
 * @python gestalt.get_rng_state */
gt_rng_state gt_get_rng_state(void);
/* Local. The draws that followed gt_get_rng_state come again. A rank may do this alone if no global
 * tensor has been drawn since. Given another rank's state, its local draws still differ from that
 * rank's.
 * @python gestalt.set_rng_state */
bool gt_set_rng_state(gt_rng_state state);

/* Local. Asks for the same bits on every run, at some cost in speed on a GPU. Off at first. */
void gt_set_deterministic(bool on);
/* Local. Lets f32 matrix products on a GPU use TF32. Off at first. */
void gt_set_matmul_tf32(bool on);

/* Local. This rank's memory for tensors and workspaces, in bytes. */
size_t gt_memory_in_use(gt_device device);
size_t gt_memory_peak(gt_device device);
/* In use or cached. */
size_t gt_memory_reserved(gt_device device);
void gt_memory_reset_peak(gt_device device);
/* Gives cached memory back to the system. */
void gt_memory_trim(gt_device device);

GT_END_DECLS
#endif
