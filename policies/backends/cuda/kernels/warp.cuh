// Ordered folds across a warp, for any type. The lanes that hold a value are always the first `count`.

template <typename T>
INLINE T from_lane(const T& value, int lane) {
  Words<T> words(value);
#pragma unroll
  for (int at = 0; at < words.COUNT; at++) words.word[at] = __shfl_sync(ALL_LANES, words.word[at], lane);
  return words.value();
}

template <typename T>
INLINE T from_below(const T& value, int distance) {
  Words<T> words(value);
#pragma unroll
  for (int at = 0; at < words.COUNT; at++) words.word[at] = __shfl_up_sync(ALL_LANES, words.word[at], distance);
  return words.value();
}

// The earlier operand is on the left. The overloads keep generic code free of the two types' names.
INLINE Value fold(const Call& call, const Value& left, const Value& right) { return combine(call, left, right); }
INLINE Carry fold(const Call& call, const Carry& left, const Carry& right) { return chain(call, left, right); }

template <typename T>
INLINE T warp_scan(const Call& call, T value, int count) {
#pragma unroll UNROLLED(5)
  for (int distance = 1; distance < 32; distance *= 2) {
    const T earlier = from_below(value, distance);
    if (lane_id() >= distance && lane_id() < count) value = fold(call, earlier, value);
  }
  return value;
}

template <typename T>
INLINE T warp_total(const Call& call, const T& value, int count) {
  return from_lane(warp_scan(call, value, count), count - 1);
}

// A running total that may not have started. It stands in for the identity that an operator need not have.
template <typename T>
struct Running {
  T value = {};
  bool started = false;

  __device__ __forceinline__ void append(const Call& call, const T& next) {
    value = started ? fold(call, value, next) : next;
    started = true;
  }
};

// A template, because not every job has a seed.
template <typename Seeded>
INLINE Running<Carry> from_seed(const Seeded& call) { return {seed(call), bool(is_seeded(call).p0)}; }
