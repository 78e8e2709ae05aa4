/* Raising errors. A function that fails raises one error and gives false or NULL. */
#ifndef RUNTIME_ERROR_H
#define RUNTIME_ERROR_H

#include "gestalt/error.h"

GT_BEGIN_DECLS

/* gt_fail is for what every rank sees. This is for what one rank may see alone, which can be
 * returned only in a job of one rank. Always gives false. */
bool fail_alone(const char *format, ...) GT_PRINTF(1, 2);

/* Prints a warning unless *warned is set, and sets it. */
void warn_once(bool *warned, const char *format, ...) GT_PRINTF(2, 3);

/* Ends the job whatever the error mode. */
__attribute__((noreturn)) void fatal(const char *format, ...) GT_PRINTF(1, 2);

/* The same from a thread that is not Gestalt's own, and so may not call MPI. It ends this process,
 * and leaves the others to the launcher. */
__attribute__((noreturn)) void fatal_on_other_thread(const char *format, ...) GT_PRINTF(1, 2);

/* Applies gt_set_error_names to a text of the library's own that is not a message's format. */
void error_rename(char *out, size_t size, const char *text);

typedef struct call_site {
  char text[200];
} call_site;
/* Where the program is, as gt_set_error_locator's function gives it, or else empty. */
call_site error_call_site(void);

/* Whether the program has set a handler for warnings. Without one, report_warning does nothing. */
bool warnings_are_heard(void);
void report_warning(const char *format, ...) GT_PRINTF(1, 2);

/* Grows with every error, so comparing two readings tells whether a void call failed. */
uint64_t error_count(void);

/* Tells errors which rank this is and how to end the job. `all_ranks` tells the hook that every
 * rank is raising the same error. The hook does not return. */
typedef void (*abort_hook)(const char *message, bool all_ranks);
void error_set_job(int rank, int ranks, abort_hook hook);

/* Bookkeeping memory, zeroed. Running out of it ends the job. */
void *checked_calloc(size_t count, size_t size);
void *checked_realloc(void *old, size_t count, size_t size);
char *checked_strdup(const char *text);

GT_END_DECLS
#endif
