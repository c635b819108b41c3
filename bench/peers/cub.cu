// CUB's scan and reduce, and a plain copy. Each returns a CUDA status and gives its device time by events.
// Counts are `int`, with which CUB uses its narrowest offsets.

#include <cstdint>
#include <cub/device/device_reduce.cuh>
#include <cub/device/device_scan.cuh>

#define TRY(call) \
  if (const cudaError_t status = (call)) return status

namespace {

// What a lambda is to CUB: an operator that it cannot recognise.
struct Add {
  template <class T>
  __host__ __device__ T operator()(T left, T right) const { return left + right; }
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

#define EXPORT(name, T, call)                                                               \
  extern "C" int name(const T* x, T* out, int n, float* milliseconds) {                     \
    return timed_with_scratch([=](void* scratch, size_t& bytes) { return call; }, milliseconds); \
  }

#define EXPORT_ALL(dtype, T)                                                                                   \
  EXPORT(scan_builtin_##dtype, T, cub::DeviceScan::InclusiveSum(scratch, bytes, x, out, n))                    \
  EXPORT(scan_lambda_##dtype, T, cub::DeviceScan::InclusiveScan(scratch, bytes, x, out, Add{}, n))             \
  EXPORT(reduce_builtin_##dtype, T, cub::DeviceReduce::Sum(scratch, bytes, x, out, n))                         \
  extern "C" int copy_##dtype(const T* x, T* out, int n, float* milliseconds) {                                \
    return timed([=] { return cudaMemcpyAsync(out, x, n * sizeof(T), cudaMemcpyDeviceToDevice); }, milliseconds); \
  }

EXPORT_ALL(int32, int32_t)
EXPORT_ALL(float32, float)
