// CUB's algorithms, and a plain copy. Each returns a CUDA status and gives its device time by events.
// Counts are `int`, with which CUB uses its narrowest offsets.

#include <cstdint>
#include <cub/device/device_merge_sort.cuh>
#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_reduce.cuh>
#include <cub/device/device_scan.cuh>
#include <cub/device/device_select.cuh>

#define TRY(call) \
  if (const cudaError_t status = (call)) return status

namespace {

// What a lambda is to CUB: an operator that it cannot recognise.
struct Add {
  template <class T>
  __host__ __device__ T operator()(T left, T right) const { return left + right; }
};

struct IsPositive {
  template <class T>
  __host__ __device__ bool operator()(T value) const { return value > 0; }
};

// A comparison that no library could turn into a radix sort: b - a overflows for none of the benchmark's keys.
struct Before {
  template <class T>
  __host__ __device__ bool operator()(T a, T b) const { return b - a > 0; }
};

template <class Work>
cudaError_t timed(Work work, float* milliseconds) {
  cudaEvent_t start, stop;
  TRY(cudaEventCreate(&start));
  TRY(cudaEventCreate(&stop));
  TRY(cudaDeviceSynchronize());
  TRY(cudaEventRecord(start));
  TRY(work());
  TRY(cudaEventRecord(stop));
  TRY(cudaEventSynchronize(stop));
  TRY(cudaEventElapsedTime(milliseconds, start, stop));
  TRY(cudaEventDestroy(start));
  return cudaEventDestroy(stop);
}

// Scratch memory is kept between calls, and is allocated outside the timing.
template <class Algorithm>
cudaError_t timed_with_scratch(Algorithm algorithm, float* milliseconds) {
  static void* scratch = nullptr;
  static size_t held = 0;
  size_t needed = 0;
  TRY(algorithm(nullptr, needed));
  if (needed > held) {
    TRY(cudaFree(scratch));
    TRY(cudaMalloc(&scratch, needed));
    held = needed;
  }
  return timed([&] { return algorithm(scratch, needed); }, milliseconds);
}

}  // namespace

// `keys` and `firsts` are for the reduction by key, and `count` gets the length of a result that has its own.
#define EXPORT(name, T, call)                                                                                    \
  extern "C" int name(const T* x, T* out, const int* keys, int* firsts, int* count, int n, float* milliseconds) { \
    return timed_with_scratch([=](void* scratch, size_t& bytes) { return call; }, milliseconds);                 \
  }

#define EXPORT_SCANS(dtype, T)                                                                     \
  EXPORT(scan_builtin_##dtype, T, cub::DeviceScan::InclusiveSum(scratch, bytes, x, out, n))        \
  EXPORT(scan_lambda_##dtype, T, cub::DeviceScan::InclusiveScan(scratch, bytes, x, out, Add{}, n)) \
  EXPORT(copy_##dtype, T, scratch ? cudaMemcpyAsync(out, x, n * sizeof(T), cudaMemcpyDeviceToDevice) : (bytes = 1, cudaSuccess))

#define EXPORT_ALL(dtype, T)                                                                                     \
  EXPORT_SCANS(dtype, T)                                                                                         \
  EXPORT(reduce_builtin_##dtype, T, cub::DeviceReduce::Sum(scratch, bytes, x, out, n))                           \
  EXPORT(copy_if_##dtype, T, cub::DeviceSelect::If(scratch, bytes, x, out, count, n, IsPositive{}))              \
  EXPORT(radix_sort_##dtype, T, cub::DeviceRadixSort::SortKeys(scratch, bytes, x, out, n))                       \
  EXPORT(merge_sort_##dtype, T, cub::DeviceMergeSort::SortKeysCopy(scratch, bytes, x, out, n, Before{}))         \
  EXPORT(reduce_by_key_##dtype, T,                                                                               \
         cub::DeviceReduce::ReduceByKey(scratch, bytes, keys, firsts, x, out, count, cuda::std::plus<>{}, n))

EXPORT_ALL(int32, int32_t)
EXPORT_ALL(float32, float)
EXPORT_SCANS(int64, int64_t)
EXPORT_SCANS(float64, double)
