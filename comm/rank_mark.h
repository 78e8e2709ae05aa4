/* Telling a rank from the programs that it starts. They inherit the launcher's variables, and MPI
 * would take each for the rank itself, and hang. So the process that joins the job leaves a mark. A
 * wrapper script never joins, and a launcher that a rank starts sets other values in the variables.
 */
#ifndef COMM_RANK_MARK_H
#define COMM_RANK_MARK_H

#include <stdbool.h>

void rank_mark_leave(void);
/* Whether the launcher's variables were meant for an ancestor of this process, which used them. */
bool rank_mark_is_inherited(void);

#endif
