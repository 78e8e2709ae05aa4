#include "nn/checkpoint/verify.h"

#include "gestalt/job.h"
#include "placement/placement.h"
#include "runtime/settings.h"

#include <inttypes.h>

typedef struct verifier {
  const gt_weights *weights;
  bool *is_dealt;  /* for each stored tensor */
  int64_t *loads;  /* the bytes that each rank has been dealt */
  open_file file;  /* the last that was read */
  int file_number; /* or -1 */
  char *buffer;
  problem *problem;
} verifier;

static int64_t block_bytes(const stored_tensor *t, int64_t block) {
  return min64(t->bytes - block * BLOCK_BYTES, BLOCK_BYTES);
}

static void check_block(verifier *v, const stored_tensor *t, int64_t block) {
  const int64_t start = t->offset + block * BLOCK_BYTES;
  const int64_t bytes = block_bytes(t, block);
  if (v->file_number != t->file && !problem_exists(v->problem)) {
    file_close(&v->file);
    weights_open_file(v->weights, v->file_number = t->file, &v->file, v->problem);
  }
  if (!problem_exists(v->problem) &&
      file_read(&v->file, v->buffer, (size_t)bytes, start, v->problem) &&
      checksum_of(v->buffer, (size_t)bytes) != t->checksums[block])
    problem_set(v->problem,
                "%s is damaged, so nothing was loaded: \"%s\" does not match its checksum, "
                "between bytes %" PRId64 " and %" PRId64,
                v->file.path, t->name, start, start + bytes);
}

/* A large tensor is cut as a split of its first dimension would cut it, so that a rank will mostly
 * load what its host has just cached. Small ones even out the work. Each begins its search at
 * another member, since they may be loaded one at a time. */
static int checker_of(const verifier *v, const wanted_tensor *w, int64_t block) {
  const int *ranks = w->placement->ranks;
  const int members = w->placement->size;
  const int64_t blocks = block_count(w->stored->bytes);
  if (blocks >= members)
    return ranks[block * members / blocks];
  const int64_t first = w->stored - v->weights->tensors.items;
  int best = ranks[first % members];
  for (int i = 1; i < members; i++)
    if (v->loads[ranks[(first + i) % members]] < v->loads[best])
      best = ranks[(first + i) % members];
  return best;
}

static void deal(verifier *v, const wanted_tensor *w) {
  const stored_tensor *t = w->stored;
  bool *is_dealt = &v->is_dealt[t - v->weights->tensors.items];
  for (int64_t block = 0; !*is_dealt && block < block_count(t->bytes); block++) {
    const int rank = checker_of(v, w, block);
    v->loads[rank] += block_bytes(t, block);
    if (rank == gt_rank())
      check_block(v, t, block);
  }
  *is_dealt = true;
}

void verify_share(const gt_weights *weights, const wanted_tensor *wanted, int count, problem *p) {
  if (settings.no_kernels)
    return;
  verifier v = {weights,
                checked_calloc((size_t)weights->tensors.count, sizeof(bool)),
                checked_calloc((size_t)gt_world_size(), sizeof(int64_t)),
                .file.descriptor = -1,
                .file_number = -1,
                .buffer = checked_realloc(NULL, BLOCK_BYTES, 1),
                .problem = p};
  /* The global tensors go first, so that every rank deals them out alike. */
  for (int local = 0; local <= 1; local++)
    for (const wanted_tensor *w = wanted; w < wanted + count; w++)
      if (w->stored && w->stored->checksums && w->placement->local == local)
        deal(&v, w);
  file_close(&v.file);
  free(v.is_dealt);
  free(v.loads);
  free(v.buffer);
}
