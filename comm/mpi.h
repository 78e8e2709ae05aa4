/* Helpers for the files of comm/ that call MPI. No other folder needs MPI's header. */
#ifndef COMM_MPI_H
#define COMM_MPI_H

#include <mpi.h>
#include <stddef.h>

/* Gestalt's own copy of the job's communicator. It is MPI_COMM_NULL where this process is all there
 * is: in a dry run, and in a program that was started without a launcher. */
extern MPI_Comm world_communicator;

/* The tags of messages on that communicator. */
enum { TAG_COLLECT, TAG_NEW_GROUP, TAG_EXCHANGE };

/* A failure in MPI ends the job. */
void mpi_check(int status, const char *what);

/* Collectives among all ranks that are not watched, for the watch's own start-up. Other code uses
 * comm/world_collectives.h. With no communicator, every rank is taken to give what this one does.
 */
void mpi_all_gather(const void *mine, void *all, int bytes);
void mpi_broadcast(void *data, size_t bytes, int from_rank);

#endif
