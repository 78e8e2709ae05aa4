/* This rank's rows of one batch, on their way from the workers to the tensors. */
#ifndef DATA_IMAGES_BATCH_H
#define DATA_IMAGES_BATCH_H

#include "data/images/recipe.h"
#include "runtime/staging.h"

typedef enum batch_field { BATCH_LABELS, BATCH_INDICES, BATCH_IMAGES, BATCH_FIELDS } batch_field;

typedef struct row_range {
  int64_t first, count;
} row_range;

/* The rows that this rank holds, out of `rows`. */
row_range rows_held(const gt_layout *layout, int64_t rows);

typedef struct batch {
  const recipe *recipe;
  int64_t capacity;
  staging memory;  /* room for `capacity` rows of one field after another */
  char **problems; /* for each row, NULL or a message about its file */
  const char *upload_problem;
  int64_t position, all_rows, rows;
} batch;

/* Call batch_release even if this fails. */
bool batch_create(batch *b, const recipe *r, const gt_layout *layout);
void batch_release(batch *b);

void *batch_row(const batch *b, batch_field field, int64_t row);
/* Called by the thread that prepared the row. A NULL problem means that the row is good. */
void batch_set_problem(batch *b, int row, const char *path, const char *problem);

/* Reports the rows that failed, and makes a tensor for each field from the rest. */
bool batch_deliver(batch *b, const gt_layout *layout, gt_tensor tensors[BATCH_FIELDS]);

#endif
