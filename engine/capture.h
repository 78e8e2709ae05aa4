/* What a graph learns while its step runs, so that a replay can leave the host's records as a real
 * run would. Outside a step these do nothing. */
#ifndef ENGINE_CAPTURE_H
#define ENGINE_CAPTURE_H

#include "engine/tensor.h"

/* Raises an error that names the call, if a step is running. */
bool capture_allows(const char *call);

bool capture_note_read(const char *caller, tensor *t);
/* Whether a step is running that has not yet used this tensor from before it. */
bool capture_has_yet_to_use(const tensor *t);
void capture_note_write(tensor *t);
/* The parameter's cached cast was just made, or was `reused` as it stood. */
void capture_note_cast(tensor *parameter, bool reused);
/* The leaf's gradient is about to be `used` (read or added to) or dropped. */
bool capture_note_gradient(const char *caller, tensor *leaf, bool used);
void capture_note_launch(const char *name, gt_device device);

void graphs_destroy_all(void);

#endif
