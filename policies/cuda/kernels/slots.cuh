// Values that one block leaves for others.
//
// Invariant: a slot is written once per launch. Each of its 64-bit words holds 32 bits of the value and the
// launch's epoch, so whoever sees the epoch in every word has the value. That needs no fence, works for a
// value of any size, and leaves nothing to clear between launches.

template <typename T>
struct Slots {
  static constexpr int WORDS = Words<T>::COUNT;
  uint64_t* first;
  unsigned epoch;

  __device__ uint64_t* after(int64_t count) const { return first + count * WORDS; }

  __device__ __forceinline__ void publish(int64_t slot, const T& value) const {
    const Words<T> words(value);
#pragma unroll
    for (int at = 0; at < WORDS; at++) {
      const uint64_t tagged = uint64_t(epoch) << 32 | words.word[at];
      asm volatile("st.relaxed.gpu.global.u64 [%0], %1;" ::"l"(after(slot) + at), "l"(tagged) : "memory");
    }
  }

  __device__ __forceinline__ bool try_read(int64_t slot, T& value) const {
    Words<T> words;
    bool is_ready = true;
#pragma unroll
    for (int at = 0; at < WORDS; at++) {
      uint64_t tagged;
      asm volatile("ld.relaxed.gpu.global.u64 %0, [%1];" : "=l"(tagged) : "l"(after(slot) + at) : "memory");
      words.word[at] = unsigned(tagged);
      is_ready &= unsigned(tagged >> 32) == epoch;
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
