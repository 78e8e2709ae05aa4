/* From handles to tensors and back. */
#ifndef ENGINE_HANDLE_H
#define ENGINE_HANDLE_H

#include "engine/tensor.h"

/* The ids that name no tensor. A constant's value is in the handle's payload. */
enum { HANDLE_NONE, HANDLE_FAILED, HANDLE_REAL, HANDLE_INTEGER };

#define FAILED ((gt_tensor){HANDLE_FAILED, 0})

static inline bool handle_is_none(gt_tensor t) {
  return t.id == HANDLE_NONE;
}

static inline bool handle_is_constant(gt_tensor t) {
  return t.id == HANDLE_REAL || t.id == HANDLE_INTEGER;
}

/* Takes over a reference, and gives the handle to the innermost scope. NULL gives FAILED. */
gt_tensor handle_create(tensor *t);
/* For an object that keeps a handle. It is in no scope, and handle_disown does nothing if
 * gt_finalize has released it. */
gt_tensor handle_own(tensor *t);
void handle_disown(gt_tensor handle);
/* Ends a scope, and passes the handles that it owns among `results` on to the one around it. */
void scope_return_all(gt_scope scope, const gt_tensor *results, int count);

/* The tensor, or NULL with no error. */
tensor *handle_peek(gt_tensor handle);
/* The tensor, to look at its shape and layout. Raises an error and gives NULL if there is none. */
tensor *handle_resolve(const char *caller, gt_tensor handle);
/* The same, to use its elements: it must also have some, and must not be a stale view. A live view
 * is brought up to date, which may communicate. */
tensor *handle_use(const char *caller, gt_tensor handle);
/* The same, but it may be a meta tensor. */
tensor *handle_use_or_meta(const char *caller, gt_tensor handle);
/* Its elements may also be pending, so global_compute must come before they are read. */
tensor *handle_use_pending(const char *caller, gt_tensor handle);

void handles_release_all(void);

#endif
