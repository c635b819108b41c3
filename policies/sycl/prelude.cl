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

// Stores that go past the cache save reading each line first. They are ordered only by an atomic operation.
#if defined(PAST_CACHE) && defined(__clang__)
#define STORE(pointer, value) __builtin_nontemporal_store(value, pointer)
#define STORES_NEED_FENCE 1
#else
#define STORE(pointer, value) *pointer = value
#define STORES_NEED_FENCE 0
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
