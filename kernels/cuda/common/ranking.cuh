#ifndef KERNELS_CUDA_COMMON_RANKING_CUH
#define KERNELS_CUDA_COMMON_RANKING_CUH

#include "kernels/cuda/common/common.cuh"

/* Turns an element's bits into an unsigned key that is lower the better the element is. */
template <typename Word>
struct ranking {
  Word sign;     /* 0 for an unsigned dtype */
  Word infinity; /* 0 for an integer dtype */
  Word flip;

  DEVICE Word key(Word bits) const {
    const Word magnitude = bits & ~sign;
    Word rising = bits ^ sign;
    if (infinity && magnitude > infinity)
      rising = (Word)~Word{0};
    else if (infinity && (bits & sign))
      rising = sign - magnitude;
    return rising ^ flip;
  }

  /* The reverse. It gives false for a zero or a NaN, whose bits the key does not tell. */
  DEVICE bool restore(Word key, Word &bits) const {
    const Word rising = key ^ flip;
    bits = infinity && rising < sign ? (Word)(sign - rising) | sign : rising ^ sign;
    return !infinity || (rising != sign && rising != (Word)~Word{0});
  }
};

template <typename Word>
ranking<Word> ranking_for(gt_dtype dtype, bool smallest) {
  ranking<Word> result = {};
  if (dtype_traits_of(dtype)->is_signed)
    result.sign = (Word)(Word{1} << (8 * sizeof(Word) - 1));
  if (dtype_is_float(dtype))
    element_store(&result.infinity, dtype, 0, INFINITY);
  result.flip = smallest ? 0 : (Word)~Word{0};
  return result;
}

#endif
