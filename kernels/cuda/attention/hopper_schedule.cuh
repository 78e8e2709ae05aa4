/* How attention's Hopper kernels cut sequences into tiles and deal the tiles out to blocks.
 *
 * Tiles are aligned to the end of their tokens, so only the first can be partial. It begins at a
 * negative position, where the copy engine gives zeros. No kernel therefore reads a neighbouring
 * sequence, padding or an unused key. */
#ifndef KERNELS_CUDA_ATTENTION_HOPPER_SCHEDULE_CUH
#define KERNELS_CUDA_ATTENTION_HOPPER_SCHEDULE_CUH

#include "kernels/attention_sequences.h"
#include "kernels/cuda/common/common.cuh"

namespace hopper {

template <int SIZE>
struct tiling {
  int tokens;

  DEVICE int count() const {
    return (tokens + SIZE - 1) / SIZE;
  }
  DEVICE int begin(int index) const {
    return tokens - (count() - index) * SIZE;
  }
  DEVICE int index_of(int token) const {
    return (uint32_t)(token - begin(0)) / SIZE;
  }
};

enum token_side { QUERY_SIDE, KEY_SIDE };

/* A row's tiles are numbered by slots, with no pass over the lengths. Sequence s starts at this
 * slot, which leaves room for all its tiles and at most one to spare. */
PORTABLE int first_slot(int64_t first_token, int64_t index, int tile_size) {
  return (int)first_token / tile_size + (int)index;
}

static inline int64_t slots_in_row(const sequence_table &table, token_side side, int tile_size) {
  const int64_t tokens = side == QUERY_SIDE ? table.queries : table.total_keys;
  return table.query_starts ? tokens / tile_size + sequences_with_padding(&table)
                            : ceil_div(tokens, tile_size);
}

struct slot_owner {
  sequence whole;
  int index; /* of the sequence */
  int tile;  /* within the sequence; a spare slot's is past the last */
};

DEVICE slot_owner owner_of(const sequence_table &table, token_side side, int tile_size, int row,
                           int slot) {
  const int32_t *starts = side == QUERY_SIDE ? table.query_starts : table.key_starts;
  const int64_t skipped = side == QUERY_SIDE ? table.first_query : 0;
  const int64_t tokens = side == QUERY_SIDE ? table.queries : table.total_keys;
  int low = 0;
  int low_slot = 0;
  for (int high = starts ? (int)table.sequences : 0; low < high;) {
    const int middle = (low + high + 1) / 2;
    const int64_t start = starts[row * (table.sequences + 1) + middle];
    const int middle_slot = first_slot(clamp64(start - skipped, 0, tokens), middle, tile_size);
    if (middle_slot <= slot) {
      low = middle;
      low_slot = middle_slot;
    } else {
      high = middle - 1;
    }
  }
  return {sequence_at(&table, row, low, nullptr), low, slot - low_slot};
}

/* A ticket names one slot of one matrix, which is one head of one row. */
struct ticket {
  int row, head, slot;
};

/* Matrices are taken in sections whose streamed operands fit in `cache_bytes` together. Within a
 * section, every matrix's slot n comes before any slot n + 1. The slots may also be taken in
 * rounds, each of which goes through all the sections. Early slots are the longest under a causal
 * mask, so that leaves short ones to even out the end. */
struct schedule {
  uint32_t tickets, slots, heads, matrices, section_matrices, round_slots;

  /* Each block draws until this gives false, and the last draw leaves `drawn` at zero. */
  DEVICE bool draw(uint32_t *drawn, ticket &next) const {
    uint32_t number = atomicInc(drawn, tickets + gridDim.x - 1);
    if (number >= tickets)
      return false;
    const uint32_t first_slot = number / (matrices * round_slots) * round_slots;
    const uint32_t depth = min(round_slots, slots - first_slot);
    number -= first_slot * matrices;
    const uint32_t first_matrix = number / (section_matrices * depth) * section_matrices;
    const uint32_t width = min(section_matrices, matrices - first_matrix);
    const uint32_t within = number - first_matrix * depth;
    const uint32_t matrix = first_matrix + within % width;
    next = {(int)(matrix / heads), (int)(matrix % heads), (int)(first_slot + within / width)};
    return true;
  }
};

static inline schedule schedule_of(int64_t rows, int64_t heads, int64_t slots,
                                   int64_t bytes_per_matrix, int64_t cache_bytes) {
  const int64_t matrices = rows * heads;
  const int64_t fitting = max64(cache_bytes / max64(bytes_per_matrix, 1), 1);
  const int64_t section_matrices = ceil_div(matrices, ceil_div(matrices, fitting));
  return {(uint32_t)(matrices * slots), (uint32_t)slots, (uint32_t)heads, (uint32_t)matrices,
          (uint32_t)section_matrices,   (uint32_t)slots};
}

} // namespace hopper

#endif
