/* What a program can ask of a dry run that has a cluster. */
#ifndef ENGINE_DRY_RUN_H
#define ENGINE_DRY_RUN_H

#include "gestalt/types.h"

/* Of a GPU that has this many bytes. */
size_t usable_part_of(size_t memory);

#endif
