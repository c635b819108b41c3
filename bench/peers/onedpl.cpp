// oneDPL's scan, reduce and copy under par_unseq, on TBB.

#include <oneapi/dpl/algorithm>
#include <oneapi/dpl/execution>
#include <oneapi/dpl/numeric>

#include <cstdint>

using oneapi::dpl::execution::par_unseq;

#define EXPORT(name, T, statement) \
  extern "C" void name(const T* x, T* out, int64_t n) { statement; }

#define EXPORT_ALL(dtype, T)                                                                                   \
  EXPORT(scan_builtin_##dtype, T, dpl::inclusive_scan(par_unseq, x, x + n, out))                               \
  EXPORT(scan_lambda_##dtype, T, dpl::inclusive_scan(par_unseq, x, x + n, out, [](T a, T b) { return a + b; })) \
  EXPORT(reduce_builtin_##dtype, T, *out = dpl::reduce(par_unseq, x, x + n))                                   \
  EXPORT(copy_##dtype, T, dpl::copy(par_unseq, x, x + n, out))

EXPORT_ALL(int32, int32_t)
EXPORT_ALL(float32, float)
