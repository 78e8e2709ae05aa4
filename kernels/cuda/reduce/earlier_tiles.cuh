/* How a tile of a scan learns the sum of the tiles before it, within one kernel.
 *
 * Each tile posts its total. The last of every RADIX tiles also posts their sum one level up, and
 * so on. A tile's number, written in that radix, says how many entries of each level it needs. So
 * no chain of waits is longer than the number of levels, and the order of additions is fixed.
 * A tile waits only for blocks with lower numbers, which the GPU starts first. */
#ifndef KERNELS_CUDA_REDUCE_EARLIER_TILES_CUH
#define KERNELS_CUDA_REDUCE_EARLIER_TILES_CUH

#include "kernels/cuda/reduce/team.cuh"

/* A posted number is one word that is not zero, so it needs no flag and no fence. Addition never
 * gives the f32 whose bits are all set. A 64-bit number may be anything, so it takes two words. */
template <typename C>
struct posted_number {
  static constexpr uint64_t MARK = uint64_t{1} << 32;
  uint64_t low, high;

  static DEVICE posted_number of(C value) {
    uint32_t halves[2];
    memcpy(halves, &value, sizeof value);
    return {MARK | halves[0], MARK | halves[1]};
  }

  DEVICE bool has_come() const {
    return low && high;
  }

  DEVICE C value() const {
    const uint32_t halves[2] = {(uint32_t)low, (uint32_t)high};
    C value;
    memcpy(&value, halves, sizeof value);
    return value;
  }
};

template <>
struct posted_number<float> {
  uint32_t inverse;

  static DEVICE posted_number of(float value) {
    return {~__float_as_uint(__fadd_rn(value, 0))};
  }

  DEVICE bool has_come() const {
    return inverse != 0;
  }

  DEVICE float value() const {
    return __uint_as_float(~inverse);
  }
};

/* A tile has a sum for each of the Count lines that a team takes. */
template <typename C, int Count>
struct tile_board {
  using T = several<C, Count>;
  using record = packed<posted_number<C>, Count>;
  static constexpr int RADIX_BITS = 4;
  static constexpr unsigned RADIX = 1 << RADIX_BITS;

  record *records; /* [entries, teams], zero at the start */
  int64_t teams;
  unsigned tiles;

  /* Level 0 comes first. */
  __host__ DEVICE int64_t entries_below(int level) const {
    int64_t entries = 0;
    for (unsigned count = tiles; level > 0 && count > 0; level--, count /= RADIX)
      entries += count;
    return entries;
  }

  size_t bytes() const {
    constexpr int most_levels = 8 * sizeof tiles / RADIX_BITS;
    return tiles > 1 ? entries_below(most_levels) * teams * sizeof(record) : 0;
  }

  /* Posts a tile's total, and adds those of the earlier tiles to `before`. The whole block calls
   * it, even teams past the last. */
  DEVICE void exchange(team by, int64_t which, unsigned tile, T total, T &before) const {
    if (tiles == 1)
      return;
    const bool exists = which < teams;
    int level = 0;
    unsigned index = tile;
#pragma unroll 1
    for (; index % RADIX == RADIX - 1; level++, index /= RADIX) {
      const T group = gather(by, which, level, index, exists ? RADIX : 0);
      before += group;
      total += group;
    }
    if (exists && by.lane() == 0)
      post(entry(which, level, index), total);
    if (index == 0)
      return;
    const int digits = (32 - __clz(index) + RADIX_BITS - 1) / RADIX_BITS;
    before += gather(by, which, level, index, exists ? digits * RADIX : 0);
  }

private:
  DEVICE record *entry(int64_t which, int level, unsigned index) const {
    return records + (entries_below(level) + index) * teams + which;
  }

  /* Copies a record past the multiprocessor's cache, 16 bytes at a time if it has that many. */
  template <bool Posts>
  static DEVICE void transfer(record &own, record *shared) {
    if constexpr (sizeof(record) == sizeof(uint32_t)) {
      auto *word = (volatile uint32_t *)shared;
      if (Posts)
        *word = own.element[0].inverse;
      else
        own.element[0].inverse = *word;
    } else {
      uint64_t words[sizeof own / sizeof(uint64_t)];
      memcpy(words, &own, sizeof own);
#pragma unroll
      for (int i = 0; i < (int)(sizeof own / sizeof(uint64_t)); i += 2) {
        uint64_t *pair = (uint64_t *)shared + i;
        if (Posts)
          asm volatile("st.relaxed.gpu.global.v2.b64 [%0], {%1, %2};" ::"l"(pair), "l"(words[i]),
                       "l"(words[i + 1]));
        else
          asm volatile("ld.relaxed.gpu.global.v2.b64 {%0, %1}, [%2];"
                       : "=l"(words[i]), "=l"(words[i + 1])
                       : "l"(pair));
      }
      memcpy(&own, words, sizeof own);
    }
  }

  static DEVICE void post(record *to, const T &sums) {
    record own;
#pragma unroll
    for (int i = 0; i < Count; i++)
      own.element[i] = posted_number<C>::of(sums.of[i]);
    transfer<true>(own, to);
  }

  static DEVICE T await(record *from) {
    record own = {};
    for (bool whole = false; !whole;) {
      transfer<false>(own, from);
      whole = true;
#pragma unroll
      for (const auto &number : own.element)
        whole &= number.has_come();
    }
    T sums;
#pragma unroll
    for (int i = 0; i < Count; i++)
      sums.of[i] = own.element[i].value();
    return sums;
  }

  /* Sums the entries before `index` in its group, and likewise at higher levels: RADIX slots each.
   */
  DEVICE T gather(team by, int64_t which, int level, unsigned index, int slots) const {
    T sum = {};
#pragma unroll 1
    for (int slot = by.lane(); slot < slots; slot += by.lanes()) {
      const int rise = slot / RADIX;
      const unsigned own = index >> (rise * RADIX_BITS);
      const unsigned other = own - own % RADIX + slot % RADIX;
      if (other < own)
        sum += await(entry(which, level + rise, other));
    }
    return by.reduce(sum, plus{});
  }
};

#endif
