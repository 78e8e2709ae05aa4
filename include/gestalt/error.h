/* What happens when a call fails. None of these functions communicates. */
#ifndef GESTALT_ERROR_H
#define GESTALT_ERROR_H

#include "gestalt/types.h"

GT_BEGIN_DECLS

typedef enum gt_error_mode {
  /* The default: print the message and end the whole job, since a rank that carried on alone
   * would hang the rest. */
  GT_ERRORS_END_JOB = 0,
  /* A failed call gives a null handle, NULL or false, and a call that is given a null handle
   * fails in turn. With several ranks, only errors that all of them see are returned: any other
   * still ends the job. */
  GT_ERRORS_RETURN = 1,
} gt_error_mode;

/* Gives the mode that was in force before. May be called before gt_init. */
gt_error_mode gt_set_error_mode(gt_error_mode mode);

/* The first message since gt_clear_error, or NULL. The text lasts until gt_clear_error. */
const char *gt_error(void);
void gt_clear_error(void);

/* Raises an error of the caller's own, as a user-defined op's check does. Every rank must raise
 * it. Always gives false. */
bool gt_fail(const char *format, ...) GT_PRINTF(1, 2);

typedef const char *(*gt_rename_function)(const char *name);

/* For a binding to another language, whose users do not know the C names. Wherever a message would
 * name a function or a constant of this API, it has what `rename` gives for that name, unless that
 * is NULL. It has no % and at most 64 bytes. Names of files and tensors are never changed. May be
 * called before gt_init. */
void gt_set_error_names(gt_rename_function rename);

typedef void (*gt_locate_function)(char *text, size_t capacity);

/* For a binding to another language. When ranks disagree or wait long, the message has what
 * `locate` writes for each of them: the file and line of the program's present call. It must not
 * call Gestalt. May be called before gt_init. */
void gt_set_error_locator(gt_locate_function locate);

typedef void (*gt_warning_function)(const char *message);

/* Asks for warnings about what is allowed but is probably a mistake: so far, that the ranks gave
 * gt_from_host different data for a tensor that is split or a partial sum. With no handler, which
 * is the default, Gestalt does not look for these. Every rank sets one, and it must not call
 * Gestalt. May be called before gt_init. */
void gt_set_warning_handler(gt_warning_function handler);

GT_END_DECLS
#endif
