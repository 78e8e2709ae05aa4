/* The reductions, each as a state that takes in batches of values and merges with another:
 *
 *   state start()
 *   void add(state &, values, valid, position)  takes the first `valid` vectors of a batch, at
 *                                               least one; position(k, j) places values[k][j]
 *   state operator()(state, state)              merges
 *   C result(state) */
#ifndef KERNELS_CUDA_REDUCERS_CUH
#define KERNELS_CUDA_REDUCERS_CUH

#include "kernels/cuda/common.cuh"
#include "kernels/elementary.h"

DEVICE float fast_exp(float x) {
  return fast_exp_f32(x);
}

DEVICE double fast_exp(double x) {
  return fast_exp_f64(x);
}

DEVICE float reciprocal(float x) {
  return reciprocal_f32(x);
}

DEVICE double reciprocal(double x) {
  return reciprocal_f64(x);
}

template <typename C, int Count, int Width, typename Body>
DEVICE void for_each_value(const C (&values)[Count][Width], int valid, Body body) {
#pragma unroll
  for (int k = 0; k < Count; k++)
#pragma unroll
    for (int j = 0; j < Width; j++)
      if (k < valid)
        body(values[k][j], k * Width + j);
}

template <typename C>
struct sum_reducer : plus {
  using value = C;
  using state = C;
  reduce_function function;
  C divisor;

  DEVICE state start() const {
    return 0;
  }

  template <int Count, int Width, typename Position>
  DEVICE void add(state &to, const C (&values)[Count][Width], int valid, Position) const {
    C sum = 0;
    if (!is_float<C> || function == REDUCE_SUM)
      for_each_value(values, valid, [&](C x, int) { sum += x; });
    else if (function == REDUCE_SUM_ABS)
      for_each_value(values, valid, [&](C x, int) { sum += abs(x); });
    else
      for_each_value(values, valid, [&](C x, int) { sum += x * x; });
    to += sum;
  }

  DEVICE C result(state sum) const {
    if constexpr (is_float<C>)
      return sum / divisor;
    else
      return sum;
  }
};

/* The minimum is the maximum with the order of values reversed. */
template <typename C>
struct extreme_reducer {
  using value = C;
  struct state {
    C best;
    int64_t position;
  };
  C sign; /* -1 for the minimum, and 1 for the maximum */
  C of_nothing;
  bool finds_position;

  DEVICE C orient(C x) const {
    if constexpr (is_float<C>)
      return x * sign;
    else
      return sign < 0 ? ~x : x;
  }

  static DEVICE bool beats(C challenger, C holder) {
    return !(challenger <= holder) && holder == holder;
  }

  static DEVICE C winner(C a, C b) {
    if constexpr (std::is_same_v<C, float>)
      asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
    else
      a = beats(b, a) ? b : a;
    return a;
  }

  DEVICE state start() const {
    return {orient(of_nothing), 0};
  }

  /* Positions must grow from one call to the next. */
  template <int Count, int Width, typename Position>
  DEVICE void add(state &to, const C (&values)[Count][Width], int valid, Position position) const {
    if (!finds_position)
      return for_each_value(values, valid, [&](C x, int) { to.best = winner(to.best, orient(x)); });
    int found = -1;
    for_each_value(values, valid, [&](C x, int i) {
      const bool better = beats(orient(x), to.best);
      to.best = better ? orient(x) : to.best;
      found = better ? i : found;
    });
    if (found >= 0)
      to.position = position((unsigned)found / Width, (unsigned)found % Width);
  }

  DEVICE state operator()(state a, state b) const {
    const bool tie = !beats(a.best, b.best);
    return beats(b.best, a.best) || (tie && b.position < a.position) ? b : a;
  }

  DEVICE C result(state of) const {
    return orient(of.best);
  }
};

/* A batch is measured from its first value, so no more cancels than a factor of its size. The merge
 * is that of Chan, Golub and LeVeque (1979). */
template <typename C>
struct deviation_reducer {
  using value = C;
  struct state {
    C count, mean, squares;
  };
  C divisor;

  DEVICE state start() const {
    return {};
  }

  template <int Count, int Width, typename Position>
  DEVICE void add(state &to, const C (&values)[Count][Width], int valid, Position) const {
    const C count = (C)(valid * Width);
    const C origin = values[0][0];
    C sum = 0;
    C squares = 0;
    for_each_value(values, valid, [&](C x, int) {
      sum += x - origin;
      squares += (x - origin) * (x - origin);
    });
    const C mean = sum * reciprocal(count);
    to = (*this)(to, {count, origin + mean, squares - sum * mean});
  }

  DEVICE state operator()(state a, state b) const {
    const C count = a.count + b.count;
    const C step = b.mean - a.mean;
    const C shift = a.count == 0 ? step : step * (b.count * reciprocal(count));
    return {count, a.mean + shift, a.squares + b.squares + step * a.count * shift};
  }

  DEVICE C result(state of) const {
    return of.squares / divisor;
  }
};

template <typename C>
struct logsumexp_reducer {
  using value = C;
  struct state {
    C largest;
    C sum; /* of exp(x - origin(largest)) */
  };

  /* Subtracting an infinity from itself would give NaN. */
  static DEVICE C origin(C largest) {
    return isinf(largest) ? 0 : largest;
  }

  static DEVICE C rescaled(state of, C largest) {
    return of.sum * fast_exp(of.largest - origin(largest));
  }

  DEVICE state start() const {
    return {-INFINITY, 0};
  }

  template <int Count, int Width, typename Position = std::nullptr_t>
  DEVICE void add(state &to, const C (&values)[Count][Width], int valid, Position = {}) const {
    C largest = to.largest;
    for_each_value(values, valid, [&](C x, int) { largest = max(largest, x); });
    C sum = 0;
    for_each_value(values, valid, [&](C x, int) { sum += fast_exp(x - origin(largest)); });
    to = {largest, rescaled(to, largest) + sum};
  }

  DEVICE state operator()(state a, state b) const {
    const C largest = max(a.largest, b.largest);
    return {largest, rescaled(a, largest) + rescaled(b, largest)};
  }

  DEVICE C result(state of) const {
    return log(of.sum) + origin(of.largest);
  }
};

#endif
