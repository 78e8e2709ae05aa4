/* GESTALT_CLUSTER: the hosts and links of a simulated job, and how long a collective takes there.
 */
#ifndef COMM_CLUSTER_H
#define COMM_CLUSTER_H

#include "comm/collective.h"

typedef struct cluster_description {
  int gpus_per_host;                      /* 0 if there is no cluster, and the links are free */
  double bytes_within, bytes_between;     /* that one GPU sends in a second */
  double seconds_within, seconds_between; /* the latency of a call */
  int multiprocessors;                    /* that a collective holds */
  int gpu_multiprocessors;
  size_t memory_bytes;   /* of a GPU */
  double launch_seconds; /* of the host, for each kernel */
} cluster_description;
extern cluster_description cluster;

/* Takes a preset's name, or the path of a JSON file, and also sets the kernels' speeds. A message
 * calls the name `what`. */
bool cluster_read(const char *what, const char *name);
/* For collectives that are posted as one group. */
double cluster_seconds(const collective *list, int count);

/* In a real job: a number for each rank's host, in an array that this takes over. */
void cluster_set_hosts(int *hosts);
/* How many of the group's members share each host, if they lie in equal runs. Otherwise 1. */
int cluster_members_per_host(const group *members);
/* The simulated cluster. A real job's links are not measured, so it is taken to be like the preset.
 */
const cluster_description *cluster_expected(void);
double cluster_expected_seconds(const collective *list, int count);

#endif
