// Comes before the generated code. No header is included: that is what keeps a compile short.

typedef signed char int8_t;
typedef unsigned char uint8_t;
typedef short int16_t;
typedef unsigned short uint16_t;
typedef int int32_t;
typedef unsigned int uint32_t;
typedef long long int64_t;
typedef unsigned long long uint64_t;
typedef char* pointer_t;

#define INLINE static __device__ __forceinline__
#define UNROLLED(times) (UNROLLS ? (times) : 1)

constexpr unsigned ALL_LANES = 0xffffffffu;

INLINE int lane_id() { return threadIdx.x % 32; }
INLINE unsigned earlier_lanes() { return (1u << lane_id()) - 1; }
INLINE int64_t divide_up(int64_t count, int64_t divisor) { return (count + divisor - 1) / divisor; }
INLINE int clamped(int64_t count, int most) { return max(0LL, min(count, int64_t(most))); }

template <typename T>
INLINE T* shared_tile() {
  extern __shared__ uint4 tile[];
  return (T*)tile;
}

// CUDA's own may be an ulp too large, which makes infinity of the largest number.
INLINE double exact_hypot(double a, double b) {
  const double large = fmax(fabs(a), fabs(b)), small = fmin(fabs(a), fabs(b));
  return small < large * 0x1p-60 && a == a && b == b ? large : hypot(a, b);
}
#define hypot exact_hypot

// What every launch is given besides its job. queue.py packs it.
struct Launch {
  uint64_t* slots;  // See slots.cuh.
  unsigned epoch;
  char* mailbox;       // The status and then the result, for racing threads and for later kernels.
  char* host_mailbox;  // The same again, for the host.
  int64_t size;

  // Counts blocks, and is 0 between launches.
  __device__ unsigned* finished() const { return (unsigned*)(slots - 2); }
};

constexpr int CONTENTS_OFFSET = 64;

template <typename T>
INLINE void leave_result(const Launch& launch, const T& result) {
  if (!launch.mailbox) return;  // Nobody wants it.
  *(T*)(launch.mailbox + CONTENTS_OFFSET) = result;
  *(T*)(launch.host_mailbox + CONTENTS_OFFSET) = result;
}

// The thread carries on afterwards, with a stand-in value, because others may be waiting for it.
// Inline, because ptxas can run out of predicate registers around a real call.
INLINE void report(const Launch& launch, int number) {
  int *failure = (int*)launch.mailbox, *status = (int*)launch.host_mailbox;
  if (*(volatile int*)failure == 0 && atomicCAS(failure, 0, number) == 0) *status = number;
}

constexpr int widest_access(int bytes) { return bytes % 16 == 0 ? 16 : bytes & -bytes; }

// Adjacent items, moved with the widest loads and stores that their size allows.
template <typename Item, int Count>
struct alignas(widest_access(sizeof(Item) * Count)) Pack {
  Item item[Count];
};

template <int Bytes> struct Word;
template <> struct Word<1> { typedef unsigned char type; };
template <> struct Word<2> { typedef unsigned short type; };
template <> struct Word<4> { typedef unsigned type; };
template <> struct Word<8> { typedef uint2 type; };
template <> struct Word<16> { typedef uint4 type; };

// Data that is touched once is marked for early eviction, which leaves the cache to what is reused.
template <bool Once, typename T>
INLINE void read_pack(T& pack, const char* address) {
  typedef typename Word<sizeof(T)>::type Bits;
  const Bits bits = Once ? __ldcs((const Bits*)address) : *(const Bits*)address;
  memcpy(&pack, &bits, sizeof(T));
}

// For the vector at an array's end, of whose `elements` only the first `count` exist.
template <typename Item, int Count>
INLINE void read_part(Pack<Item, Count>& pack, const char* address, int count, int elements, bool is_backwards) {
#pragma unroll
  for (int k = 0; k < Count; k++) {
    if ((is_backwards ? Count - 1 - k : k) < count * (Count / elements)) pack.item[k] = ((const Item*)address)[k];
  }
}

template <typename T>
INLINE void write_pack(const T& pack, char* address) {
  typename Word<sizeof(T)>::type bits;
  memcpy(&bits, &pack, sizeof(T));
  __stcs((decltype(bits)*)address, bits);
}

// A whole warp asks for bytes to be brought into the L2 cache, and does not wait for them.
INLINE void prefetch_bytes(const char* start, int bytes) {
#if __CUDA_ARCH__ >= 900
  if (lane_id() == 0 && bytes >= 16) {
    asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(uint64_t(start) & ~15ULL), "r"(bytes & ~15));
  }
#else
#pragma unroll 1
  for (int at = 128 * lane_id(); at < bytes; at += 128 * 32) asm volatile("prefetch.global.L2 [%0];" ::"l"(start + at));
#endif
}

INLINE void prefetch_items(const char* first, int stride, int64_t i, int count) {
  prefetch_bytes(first + (stride < 0 ? i + count - 1 : i) * stride, count * abs(stride));
}
