// Values that one block leaves for others.
//
// Invariant: a slot is written once per launch. Each of its 64-bit words holds part of the value under the
// launch's epoch, so whoever sees the epoch in every word has the value. That needs no fence, works for a
// value of any size, and leaves nothing to clear between launches.

constexpr int PAYLOAD_BITS = 42;

INLINE uint64_t tagged(unsigned epoch, uint64_t payload) { return uint64_t(epoch) << PAYLOAD_BITS | payload; }
INLINE bool is_current(unsigned epoch, uint64_t word) { return word >> PAYLOAD_BITS == epoch; }
INLINE uint64_t payload_of(uint64_t word) { return word & ((1ULL << PAYLOAD_BITS) - 1); }

INLINE void post(uint64_t* slot, uint64_t word) {
  asm volatile("st.relaxed.gpu.global.u64 [%0], %1;" ::"l"(slot), "l"(word) : "memory");
}

INLINE uint64_t peek(const uint64_t* slot) {
  uint64_t word;
  asm volatile("ld.relaxed.gpu.global.u64 %0, [%1];" : "=l"(word) : "l"(slot) : "memory");
  return word;
}

template <typename T>
struct Words {
  static constexpr int COUNT = (sizeof(T) + 3) / 4;
  unsigned word[COUNT] = {};

  __device__ Words() {}
  __device__ explicit Words(const T& value) { memcpy(word, &value, sizeof(T)); }
  __device__ T value() const {
    T whole;
    memcpy(&whole, word, sizeof(T));
    return whole;
  }
};

template <typename T>
struct Slots {
  static constexpr int WORDS = Words<T>::COUNT;
  uint64_t* first;
  unsigned epoch;

  // Rounded up, so that the next array's pairs of words are aligned.
  __device__ uint64_t* after(int64_t count) const { return first + (count * WORDS + 1) / 2 * 2; }

  __device__ __forceinline__ void publish(int64_t slot, const T& value) const {
    const Words<T> words(value);
#pragma unroll
    for (int at = 0; at < WORDS; at++) {
      // A value's padding is undefined, and in plain C++ the compiler may let that spread into the epoch.
      uint64_t word;
      asm("mov.b64 %0, {%1, %2};" : "=l"(word) : "r"(words.word[at]), "r"(epoch << (PAYLOAD_BITS - 32)));
      post(first + slot * WORDS + at, word);
    }
  }

  __device__ __forceinline__ bool try_read(int64_t slot, T& value) const {
    uint64_t seen[WORDS];
    const uint64_t* source = first + slot * WORDS;
#pragma unroll
    for (int at = 0; at < WORDS; at += 2 - WORDS % 2) {
      if constexpr (WORDS % 2) {
        seen[at] = peek(source + at);
      } else {
        asm volatile("ld.relaxed.gpu.global.v2.u64 {%0, %1}, [%2];"
                     : "=l"(seen[at]), "=l"(seen[at + 1]) : "l"(source + at) : "memory");
      }
    }
    Words<T> words;
    bool is_ready = true;
#pragma unroll
    for (int at = 0; at < WORDS; at++) {
      words.word[at] = unsigned(seen[at]);
      is_ready &= is_current(epoch, seen[at]);
    }
    value = words.value();
    return is_ready;
  }

  __device__ __forceinline__ T read(int64_t slot) const {
    T value;
    while (!try_read(slot, value)) __nanosleep(POLL_NANOSECONDS);
    return value;
  }
};
