/* The log of a graph's step: what it did to the tensors that were made before it. A replay runs no
 * host code, so the graph uses this to leave those tensors' records as a real run would. Outside a
 * step, the functions that write to the log do nothing. */
#ifndef ENGINE_GRAPH_STEP_LOG_H
#define ENGINE_GRAPH_STEP_LOG_H

#include "engine/tensor.h"
#include "runtime/list.h"

/* A tensor from before the step, which the step used. */
typedef struct outside_tensor {
  tensor *tensor;
  uint64_t lineage_before;
  bool written;
  bool cast_touched, cast_fresh_after;
  global cast_needed; /* a cached cast that the step reads without making it */
  global cast_after;  /* the cached cast as the step leaves it */
  bool gradient_touched;
  bool gradient_must_be_absent; /* the step adds to it, or reads it, without dropping it first */
  tensor *gradient_after;
} outside_tensor;

typedef struct step_log {
  uint64_t run;          /* tells this run from every other, of any step */
  uint64_t first_serial; /* tensors with a lower serial number are from before the step */
  bool uses_gpu;
  const char *host_op; /* the first op that ran on the CPU */
  LIST(outside_tensor) outside;
  LIST(storage *) casts; /* the cached casts that the step wrote, kept alive for its replays */
} step_log;

void step_log_begin(step_log *log);
void step_log_end(void);
/* Releases what the log refers to. */
void step_log_clear(step_log *log);

bool step_is_running(void);
/* Raises an error that names the call, if a step is running. */
bool step_allows(const char *call);
/* Raises the error for a step that uses a gradient from before it. Always gives false. */
bool step_refuse_old_gradient(const char *caller, const tensor *leaf);
/* Whether a step is running that has not yet used this tensor from before it. */
bool step_has_yet_to_use(const tensor *t);

bool step_note_read(const char *caller, tensor *t);
void step_note_write(tensor *t);
/* The parameter's cached cast was just made, or was `reused` as it stood. */
void step_note_cast(tensor *parameter, bool reused);
/* The leaf's gradient is about to be `used` (read or added to) or dropped. */
bool step_note_gradient(const char *caller, tensor *leaf, bool used);
void step_note_launch(const char *name, gt_device device);

#endif
