#include "gestalt/job.h"

const char *gt_version(void) {
  return GESTALT_VERSION;
}
