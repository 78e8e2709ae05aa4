/* The reductions, each as a state that takes in batches of values and merges with another:
 *
 *   state start()
 *   C padding()                                 fills the vectors of a batch that do not exist
 *   void add(state &, values, valid, position)  takes a batch whose first `valid` vectors exist, at
 *                                               least one; position(k, j) places values[k][j]
 *   state operator()(state, state)              merges
 *   C result(state)
 *
 * The functions at the end feed them with what a thread holds. */
#ifndef KERNELS_CUDA_REDUCE_REDUCERS_CUH
#define KERNELS_CUDA_REDUCE_REDUCERS_CUH

#include "kernels/cuda/reduce/team.cuh"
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

  DEVICE C padding() const {
    return 0;
  }

  DEVICE state start() const {
    return 0;
  }

  template <int Count, int Width, typename Position>
  DEVICE void add(state &to, const C (&values)[Count][Width], int, Position) const {
    C sum = 0;
    if (!is_float<C> || function == REDUCE_SUM)
      for_each_value(values, Count, [&](C x, int) { sum += x; });
    else if (function == REDUCE_SUM_ABS)
      for_each_value(values, Count, [&](C x, int) { sum += abs(x); });
    else
      for_each_value(values, Count, [&](C x, int) { sum += x * x; });
    to += sum;
  }

  DEVICE C result(state sum) const {
    if constexpr (is_float<C>)
      return sum / divisor;
    else
      return sum;
  }
};

template <typename C>
struct product_reducer {
  using value = C;
  using state = C;

  DEVICE C padding() const {
    return 1;
  }

  DEVICE state start() const {
    return 1;
  }

  template <int Count, int Width, typename Position>
  DEVICE void add(state &to, const C (&values)[Count][Width], int valid, Position) const {
    for_each_value(values, valid, [&](C x, int) { to *= x; });
  }

  DEVICE state operator()(state a, state b) const {
    return a * b;
  }

  DEVICE C result(state product) const {
    return product;
  }
};

/* The minimum is the maximum with the order of values reversed. */
template <typename C>
struct extreme_order {
  using value = C;
  C sign; /* -1 for the minimum, and 1 for the maximum */
  C of_nothing;

  DEVICE C padding() const {
    return of_nothing;
  }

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
};

template <typename C>
struct extreme_reducer : extreme_order<C> {
  using state = C;
  reduce_term term;

  DEVICE state start() const {
    return this->orient(this->of_nothing);
  }

  template <int Count, int Width, typename Position>
  DEVICE void add(state &to, const C (&values)[Count][Width], int, Position) const {
    const auto take = [&](C x) { to = this->winner(to, this->orient(x)); };
    if (term == TERM_VALUE)
      for_each_value(values, Count, [&](C x, int) { take(x); });
    else if (is_float<C> && term == TERM_MAGNITUDE)
      for_each_value(values, Count, [&](C x, int) { take(abs(x)); });
    else
      for_each_value(values, Count, [&](C x, int) { take(x != 0); });
  }

  DEVICE state operator()(state a, state b) const {
    return this->winner(a, b);
  }

  DEVICE C result(state of) const {
    return this->orient(of);
  }
};

/* An extreme, and where it first occurs. */
template <typename C>
struct position_reducer : extreme_order<C> {
  struct state {
    C best;
    int64_t position;
  };

  /* In f32 the maximum's bits change only for a better value: adding 0 leaves one kind of zero, and
   * the instruction gives one kind of NaN. That takes one comparison, where `beats` takes two. */
  DEVICE bool improve(C &best, C x) const {
    const C held = best;
    if constexpr (std::is_same_v<C, float>) {
      best = this->winner(held, __fmaf_rn(x, this->sign, 0));
      return __float_as_uint(best) != __float_as_uint(held);
    } else {
      best = this->winner(held, this->orient(x));
      return this->beats(this->orient(x), held);
    }
  }

  DEVICE state start() const {
    return {this->orient(this->of_nothing) + 0, 0};
  }

  /* Positions must grow from one call to the next. */
  template <int Count, int Width, typename Position>
  DEVICE void add(state &to, const C (&values)[Count][Width], int, Position position) const {
    int found = -1;
    for_each_value(values, Count, [&](C x, int i) { found = improve(to.best, x) ? i : found; });
    if (found >= 0)
      to.position = position((unsigned)found / Width, (unsigned)found % Width);
  }

  DEVICE state operator()(state a, state b) const {
    const bool tie = !this->beats(a.best, b.best);
    return this->beats(b.best, a.best) || (tie && b.position < a.position) ? b : a;
  }

  DEVICE C result(state of) const {
    return this->orient(of.best);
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

  DEVICE C padding() const {
    return 0;
  }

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

  DEVICE C padding() const {
    return -INFINITY;
  }

  DEVICE state start() const {
    return {-INFINITY, 0};
  }

  template <int Count, int Width, typename Position = std::nullptr_t>
  DEVICE void add(state &to, const C (&values)[Count][Width], int, Position = {}) const {
    C largest = to.largest;
    for_each_value(values, Count, [&](C x, int) { largest = max(largest, x); });
    C sum = 0;
    for_each_value(values, Count, [&](C x, int) { sum += fast_exp(x - origin(largest)); });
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

template <typename Form, typename Reducer>
using line_states = several<typename Reducer::state, Form::ACROSS>;

template <typename Form, typename Reducer>
DEVICE line_states<Form, Reducer> start_states(const Reducer &reducer) {
  line_states<Form, Reducer> states;
  for (auto &state : states.of)
    state = reducer.start();
  return states;
}

/* Merges the states of several lines. */
template <typename Reducer>
struct line_by_line {
  const Reducer &reducer;

  template <typename States>
  DEVICE States operator()(States a, const States &b) const {
#pragma unroll
    for (int j = 0; j < (int)std::extent_v<decltype(a.of)>; j++)
      a.of[j] = reducer(a.of[j], b.of[j]);
    return a;
  }
};

/* Adds a batch to the states of its lines, widening few values at a time to spare registers.
 * position(k, i) places a line's element i of vector k. */
template <typename Form, typename Reducer, typename Position>
DEVICE void add_held(const Reducer &reducer, line_states<Form, Reducer> &states,
                     const typename Form::held &held, int valid, Position position) {
  constexpr int most_values = 16;
  constexpr int group = Form::ALONG > 1 ? most_values / Form::ALONG : HELD_VECTORS;
#pragma unroll
  for (int first = 0; first < HELD_VECTORS; first += group) {
    /* The branch also stops the first group's arithmetic from coming between the loads. */
    if (first >= valid)
      break;
#pragma unroll
    for (int j = 0; j < Form::ACROSS; j++) {
      typename Form::value values[group][Form::ALONG];
#pragma unroll
      for (int k = 0; k < group; k++)
#pragma unroll
        for (int i = 0; i < Form::ALONG; i++)
          values[k][i] = held.at(first + k, i + j);
      reducer.add(states.of[j], values, min(valid - first, group),
                  [&](int k, int i) { return position(first + k, i); });
    }
  }
}

/* Bytes arrive too fast to be widened one by one. So the vectors of a batch first become one. */
template <typename Form>
DEVICE void add_held_bytes(const extreme_reducer<float> &reducer,
                           several<float, Form::ACROSS> &states, typename Form::held &held) {
  const auto fold = [&](auto extreme) {
#pragma unroll
    for (int k = 1; k < HELD_VECTORS; k++)
#pragma unroll
      for (int i = 0; i < Form::WIDTH / held.PER_WORD; i++)
        held.vector[0].element[i] = extreme(held.vector[0].element[i], held.vector[k].element[i]);
  };
  if (reducer.sign < 0)
    fold([](uint32_t a, uint32_t b) { return __vminu4(a, b); });
  else
    fold([](uint32_t a, uint32_t b) { return __vmaxu4(a, b); });
#pragma unroll
  for (int j = 0; j < Form::ACROSS; j++) {
    float values[1][Form::ALONG];
#pragma unroll
    for (int i = 0; i < Form::ALONG; i++)
      values[0][i] = held.at(0, i + j);
    reducer.add(states.of[j], values, 1, nullptr);
  }
}

/* The state of this lane's share of the ends of the line at `start`. */
template <typename Form, typename Reducer>
DEVICE typename Reducer::state reduce_ends(const Reducer &reducer, const char *start,
                                           const line_parts<Form::ALONG> &parts, team by) {
  using C = typename Form::value;
  typename Reducer::state state = reducer.start();
  by.for_each_batch<1>(0, parts.ends, [&](int64_t i, int) {
    const int64_t position = parts.position_of_end(i);
    const C value[1][1] = {{convert<C>(((const typename Form::in *)start)[position])}};
    reducer.add(state, value, 1, [&](int, int) { return position; });
  });
  return state;
}

#endif
