#include "runtime/dry_run.h"

bool dry_run;
