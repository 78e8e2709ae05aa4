/* Sharing out each host's cores and GPUs among its ranks, at start-up. */
#ifndef COMM_DEVICES_H
#define COMM_DEVICES_H

#include "gestalt/job.h"

/* Collective. */
bool choose_devices(const gt_init_options *options);

#endif
