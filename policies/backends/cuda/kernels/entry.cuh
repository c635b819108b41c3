// Comes after the generated code. A kernel file defines its kernel with KERNEL, which runs the prologue first.

// A launch whose size is late has blocks for the most that it could be. Those beyond this count do nothing, so that
// the others work, and round, exactly as they would if the host had known the size.
INLINE unsigned block_count(const Call& call) {
  if (!IS_SIZE_LATE) return gridDim.x;
  const int64_t tiles = divide_up(call.launch.size, THREADS * ROWS * VECTOR);
  return min(int64_t(gridDim.x), HAS_PLANNING_BLOCKS ? tiles + divide_up(tiles, THREADS - 1) : tiles);
}

template <typename Body>
INLINE void after_prologue(const Call& given, Body body) {
  if constexpr (!HAS_PROLOGUE) {
    body(given);
  } else {
    Call call = given;
    if (!complete_arguments(call)) return;
    if (!HAS_LATE_OPERANDS) return body(given);  // The copy would take registers.
    if (IS_SIZE_LATE && call.launch.size == 0 && blockIdx.x == 0 && threadIdx.x == 0) leave_empty_result(call);
    if (!IS_SIZE_LATE || blockIdx.x < block_count(call)) body(call);
  }
}

// The arguments are those of __launch_bounds__. The kernel's body follows, with its arguments in `call`.
#define KERNEL(...)                                                                                          \
  INLINE void kernel_body(const Call& call);                                                                 \
  struct KernelBody {                                                                                        \
    __device__ __forceinline__ void operator()(const Call& call) const { kernel_body(call); }                \
  };                                                                                                         \
  extern "C" __global__ __launch_bounds__(__VA_ARGS__) void kernel(const __grid_constant__ Call given) {     \
    after_prologue(given, KernelBody());                                                                     \
  }                                                                                                          \
  INLINE void kernel_body(const Call& call)
