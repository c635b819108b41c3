// A sweep down the columns of a grid. A thread has VECTOR neighbouring columns of one chunk, and neighbouring threads
// have the next ones, so that a warp reads along a row. Several threads of a block may share a chunk's rows.

constexpr int STEPS = UNROLLED(DEPTH);
typedef Pack<Value, VECTOR> Values;

struct Columns {
  int sharer_bits, sharers, across, rank;
  int64_t inner, longest, task, plane, chunk, column;
  int64_t first, rows;  // A thread past the grid's end has no rows.

  __device__ __forceinline__ explicit Columns(const Call& call) {
    const Extents grid = extents(call);
    const int64_t length = grid.p0, chunks = grid.p3;
    inner = grid.p1, longest = grid.p2, sharer_bits = grid.p4;
    sharers = 1 << sharer_bits, across = THREADS >> sharer_bits, rank = (threadIdx.x << sharer_bits) / THREADS;
    const int64_t line = (int64_t(blockIdx.x) * across + (threadIdx.x & (across - 1))) * VECTOR;
    task = line / inner, column = line - task * inner;
    plane = chunks == 1 ? task : task / chunks, chunk = task - plane * chunks;
    first = (plane * length + chunk * longest) * inner + column;
    rows = first < call.launch.size ? min(longest, length - chunk * longest) : 0;
  }

  // Gives the first thread of a chunk what comes before that, and returns whether there is any.
  __device__ __forceinline__ bool start(const Call& call, Pack<Carry, VECTOR>& carries) const {
    if (rank > 0 || rows == 0 || !has_start(call, chunk).p0) return false;
#pragma unroll
    for (int k = 0; k < VECTOR; k++) carries.item[k] = start_of(call, plane, chunk, column + k);
    return true;
  }

  __device__ __forceinline__ void finish(const Call& call, const Pack<Carry, VECTOR>& carries) const {
    if (rank > 0 || rows == 0) return;
#pragma unroll
    for (int k = 0; k < VECTOR; k++) emit(call, task * inner + column + k, carries.item[k]);
  }
};

// All the loads are in flight before the first is needed.
template <bool Once>
INLINE void fetch_rows(const Call& call, int64_t at, int64_t step, int count, Inputs (&inputs)[STEPS]) {
#pragma unroll
  for (int row = 0; row < STEPS; row++) {
    if (row < count) fetch<Once>(call, at + row * step, inputs[row]);
  }
}

template <typename Take>
INLINE void for_each_element(int count, Take take) {
#pragma unroll
  for (int row = 0; row < STEPS; row++) {
    if (row >= count) continue;
#pragma unroll
    for (int k = 0; k < VECTOR; k++) take(row, k);
  }
}
