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
