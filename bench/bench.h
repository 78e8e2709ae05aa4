/* What the workloads share: timing as torch_peer.py does it, checks, and rows of JSON. */
#ifndef BENCH_BENCH_H
#define BENCH_BENCH_H

#include <gestalt.h>

#define COUNT_OF(list) ((int)(sizeof(list) / sizeof((list)[0])))

typedef struct bench_settings {
  gt_device device;
  bool small; /* tiny sizes and few repeats, which only show that a workload runs */
  const char *images;
} bench_settings;

extern bench_settings bench;

void bench_limits(void);
void bench_gpt2(void);
void bench_resnet(void);
void bench_attention(void);
void bench_norm(void);
void bench_linear(void);
void bench_grouped(void);
void bench_dispatch(void);
void bench_memory(void);
void bench_loader(void);
void bench_boxing(void);
void bench_profile(void);

/* Prints {"workload": WORKLOAD, FIELDS}. Single quotes in the fields stand for double ones. */
void report(const char *workload, const char *fields, ...) GT_PRINTF(2, 3);

/* The host's clock, once every rank's device is idle. */
double synchronized_seconds(void);

/* After a warm-up, the median over 5 rounds of the milliseconds that one of `steps` calls takes. */
double step_ms(void (*step)(void *context), void *context, int steps);
/* The same for several contexts, whose rounds take turns, so that a drift touches them all alike.
 */
enum { MOST_RIVALS = 2 };
void rivals_ms(void (*step)(void *context), void *const *contexts, int count, int steps,
               double *ms);

enum { MOST_SETS = 8, MOST_TENSORS = 4 };

typedef struct tensors {
  gt_tensor at[MOST_TENSORS];
} tensors;

/* Work on sets of inputs that together exceed the L2 cache. */
typedef struct kernel {
  tensors (*run)(tensors inputs, const void *context);
  const void *context;
  tensors sets[MOST_SETS];
  int set_count;
} kernel;

/* The milliseconds for one set, from replays of a graph that runs them all. `outputs` gets copies
 * of what the last replay made from the first set. */
double kernel_ms(const kernel *k, tensors *outputs);

/* Gives y, and then its gradients for the first `count` inputs, which are left without any. */
tensors differentiate(gt_tensor y, gt_tensor dy, tensors inputs, int count);

/* Ends the job unless |actual - reference| <= tolerance * |reference|, in the 2-norm. */
void check(const char *what, gt_tensor actual, gt_tensor reference, double tolerance);

/* Rounding to bf16 gives an error of about 0.002, and a result is rounded a few times at most. */
#define BF16_TOLERANCE 0.01

/* Over all ranks, with the first dimension split or as B. */
gt_layout split_rows(void);
gt_layout broadcast(void);
/* Normal values in bf16, with the first dimension split. */
gt_tensor random_rows(gt_shape shape);
/* A leaf with the same value in f32, for a reference to start from. */
gt_tensor widened_leaf(gt_tensor t);

#endif
