// oneDPL's algorithms under par_unseq, on TBB. Each function returns how many elements it has written.

#include <oneapi/dpl/algorithm>
#include <oneapi/dpl/execution>
#include <oneapi/dpl/numeric>

#include <cstdint>

using oneapi::dpl::execution::par_unseq;

#define EXPORT(name, T, end) \
  extern "C" int64_t name(const T* x, T* out, int64_t n) { return (end) - out; }

// The sorts work in place on `out`.
#define EXPORT_ALL(dtype, T)                                                                                    \
  EXPORT(scan_builtin_##dtype, T, dpl::inclusive_scan(par_unseq, x, x + n, out))                                \
  EXPORT(scan_lambda_##dtype, T, dpl::inclusive_scan(par_unseq, x, x + n, out, [](T a, T b) { return a + b; })) \
  EXPORT(reduce_builtin_##dtype, T, (*out = dpl::reduce(par_unseq, x, x + n), out + 1))                         \
  EXPORT(copy_##dtype, T, dpl::copy(par_unseq, x, x + n, out))                                                  \
  EXPORT(transform_##dtype, T, dpl::transform(par_unseq, x, x + n, out, [](T v) { return v * 3 + 1; }))         \
  EXPORT(copy_if_##dtype, T, dpl::copy_if(par_unseq, x, x + n, out, [](T v) { return v > 0; }))                 \
  EXPORT(sort_##dtype, T, (dpl::sort(par_unseq, out, out + n), out + n))                                        \
  EXPORT(stable_sort_##dtype, T, (dpl::stable_sort(par_unseq, out, out + n), out + n))

EXPORT_ALL(int32, int32_t)
EXPORT_ALL(float32, float)
