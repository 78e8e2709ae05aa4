#include "data/images/batch.h"

#include "gestalt.h"
#include "runtime/error.h"
#include "runtime/gpu.h"
#include "runtime/settings.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

row_range rows_held(const gt_layout *layout, int64_t rows) {
  if (gt_placement_is_local(layout->placement))
    return (row_range){0, rows};
  gt_shape mesh = gt_placement_mesh(layout->placement);
  int64_t members = 1, me = 0;
  for (int axis = 0; axis < mesh.ndim; axis++)
    members *= mesh.dims[axis];
  while (me < members && gt_placement_ranks(layout->placement)[me] != gt_rank())
    me++;
  row_range held = {0, me < members ? rows : 0};
  for (int axis = 0; axis < mesh.ndim; axis++) {
    members /= mesh.dims[axis];
    if (layout->sbp[axis] == GT_B)
      continue;
    int64_t place = me / members % mesh.dims[axis];
    int64_t least = held.count / mesh.dims[axis], longer = held.count % mesh.dims[axis];
    held.first += place * least + (place < longer ? place : longer);
    held.count = least + (place < longer);
  }
  return held;
}

static size_t row_bytes(const batch *b, batch_field field) {
  size_t side = (size_t)b->recipe->resolution;
  return field == BATCH_IMAGES ? CHANNELS * side * side * sizeof(float) : sizeof(int64_t);
}

static size_t row_offset(const batch *b, batch_field field, int64_t row) {
  return (size_t)(field * b->capacity) * sizeof(int64_t) + (size_t)row * row_bytes(b, field);
}

bool batch_create(batch *b, const recipe *r, const gt_layout *layout) {
  /* A dry run decodes nothing. */
  *b = (batch){r, settings.no_kernels ? 0 : rows_held(layout, r->batch).count};
  b->problems = checked_calloc((size_t)b->capacity, sizeof(char *));
  return staging_create(&b->memory, gt_placement_device(layout->placement),
                        row_offset(b, BATCH_IMAGES, b->capacity));
}

void batch_release(batch *b) {
  for (int64_t row = 0; row < b->capacity; row++)
    free(b->problems[row]);
  free(b->problems);
  staging_destroy(&b->memory);
}

void *batch_row(const batch *b, batch_field field, int64_t row) {
  return b->memory.host + row_offset(b, field, row);
}

void batch_set_problem(batch *b, int row, const char *path, const char *problem) {
  free(b->problems[row]);
  b->problems[row] = NULL;
  if (!problem)
    return;
  size_t bytes = strlen(path) + strlen(problem) + sizeof ": ";
  b->problems[row] = checked_calloc(bytes, 1);
  snprintf(b->problems[row], bytes, "%s: %s", path, problem);
}

static bool copy_good_rows(batch *b, batch_field field, char *to) {
  for (int64_t first = 0, end = 0; first < b->rows; first = ++end) {
    while (end < b->rows && !b->problems[end])
      end++;
    size_t bytes = (size_t)(end - first) * row_bytes(b, field);
    if (bytes && !staging_deliver(&b->memory, to, row_offset(b, field, first), bytes))
      return false;
    to += bytes;
  }
  return true;
}

static gt_tensor make_tensor(batch *b, batch_field field, int64_t rows, gt_layout layout) {
  int64_t side = b->recipe->resolution;
  gt_tensor t = field == BATCH_IMAGES
                    ? gt_zeros(GT_SHAPE(rows, CHANNELS, side, side), GT_F32, layout)
                    : gt_zeros(GT_SHAPE(rows), GT_I64, layout);
  gt_shard shard;
  if (gt_is_null(t) || settings.no_kernels)
    return t;
  /* gt_shard_of is called even on a rank with no rows, because it refuses to run in a captured
   * step, and every rank must raise that error. */
  if (gt_shard_of(t, gpu_stream(), &shard) && (!shard.data || copy_good_rows(b, field, shard.data)))
    return t;
  gt_release(t);
  return GT_NONE;
}

/* No rank knows what the others have skipped until their parts are joined. */
static gt_tensor join_good_rows(batch *b, batch_field field, int64_t good, gt_layout layout) {
  gt_tensor mine = make_tensor(b, field, good, GT_LOCAL(gt_placement_device(layout.placement)));
  if (gt_is_null(mine) || gt_placement_is_local(layout.placement))
    return mine;
  gt_tensor joined = gt_to_global(mine, layout);
  gt_release(mine);
  return joined;
}

bool batch_deliver(batch *b, const gt_layout *layout, gt_tensor tensors[BATCH_FIELDS]) {
  if (b->upload_problem)
    return fail_alone("CUDA failed in uploading a batch of images: %s", b->upload_problem);
  int64_t good = b->rows;
  for (int64_t row = 0; row < b->rows; row++) {
    if (!b->problems[row])
      continue;
    if (!b->recipe->skip_corrupt)
      return fail_alone("cannot use the image %s. Mend or remove it, or have such files skipped",
                        b->problems[row]);
    fprintf(stderr, "gestalt: skipping the image %s\n", b->problems[row]);
    good--;
  }

  for (batch_field field = 0; field < BATCH_FIELDS; field++) {
    tensors[field] = b->recipe->skip_corrupt && !settings.no_kernels
                         ? join_good_rows(b, field, good, *layout)
                         : make_tensor(b, field, b->all_rows, *layout);
    if (gt_is_null(tensors[field]))
      return false;
  }
  return true;
}
