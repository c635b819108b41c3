// Comes before the generated code.

// Without fused multiply-adds, arithmetic rounds as NumPy's does.
#pragma OPENCL FP_CONTRACT OFF
#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif
#ifdef cl_khr_int64_base_atomics
#pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable
#pragma OPENCL EXTENSION cl_khr_int64_extended_atomics : enable
#endif

#define INLINE static inline __attribute__((always_inline))

// Stores that go past the cache save reading each line first. They are ordered only by an atomic operation.
#if defined(PAST_CACHE) && defined(__clang__)
#define STORE(pointer, value) __builtin_nontemporal_store(value, pointer)
#define FENCE_STORES(word) atomic_cmpxchg(word, 0, 0)
#else
#define STORE(pointer, value) *pointer = value
#define FENCE_STORES(word)
#endif

// With AVX-512, the loop vectoriser of Intel's CPU runtime 2026.2 can leave a loop's counter one too high for code
// that it has moved after the loop. This keeps f(x[n]), if f has a short loop of its own and n is no multiple of 8:
//
//   for (long i = 0; i < n; i++) last = f(x[i]);
//
// No build option stops that, so loops are marked one by one. A pragma needs a `for`, and generated loops are made of
// gotos: SCALAR_LOOP follows the label of a loop's head, and REPEAT goes back there by way of the `for`.
#define SCALAR_LOOP(head) NO_SIMD for (;;) { goto head##_body; head##_again: PIN_ROUND; } head##_body:;
#define REPEAT(head) goto head##_again
#ifdef __clang__
#define NO_SIMD _Pragma("clang loop vectorize(disable)")
#else
#define NO_SIMD
#endif
// SPIR-V drops the pragma. A volatile store has the same effect, at some cost.
#ifdef SPIRV_ON_CPU
#define PIN_ROUND { volatile int pin = 0; }
#else
#define PIN_ROUND
#endif

// A job's arguments are one struct, `Packed`, which a kernel is given by value or by address.
#ifdef ARGUMENTS_IN_MEMORY
#define ARGUMENTS ulong
#define UNPACK(arguments) (*(global const Packed*)arguments)
#else
#define ARGUMENTS Packed
#define UNPACK(arguments) arguments
#endif

typedef char int8_t;
typedef uchar uint8_t;
typedef short int16_t;
typedef ushort uint16_t;
typedef int int32_t;
typedef uint uint32_t;
typedef long int64_t;
typedef ulong uint64_t;
typedef global char* pointer_t;

// `status` is in host memory, where a GPU may have no atomics. Of failures that race, any one will do.
INLINE void report(volatile global int* status, int failure) {
  if (failure && !*status) *status = failure;
}
