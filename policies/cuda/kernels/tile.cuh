// A tile of values in shared memory. Warps load and store it in vectors, lane after lane, as global memory
// likes; each thread then works on a run of neighbours. ROWS is odd, so those runs fall in different banks.

constexpr int WARPS = THREADS / 32, RUN = ROWS * VECTOR, WARP_SHARE = 32 * RUN, TILE = THREADS * RUN;
typedef Pack<Value, VECTOR> Values;

// One warp's part of the tile.
struct Share {
  Values* vectors;
  int64_t start;
  int count;

  __device__ __forceinline__ Share(const Call& call) {
    vectors = shared_tile<Values>() + threadIdx.x / 32 * 32 * ROWS;
    start = int64_t(blockIdx.x) * TILE + threadIdx.x / 32 * WARP_SHARE;
    count = clamped(call.launch.size - start, WARP_SHARE);
  }

  __device__ bool is_full() const { return count == WARP_SHARE; }
  __device__ Value& operator[](int at) const { return vectors[at / VECTOR].item[at % VECTOR]; }

  // Loads each element exactly once.
  __device__ __forceinline__ void fill(const Call& call) const {
    if (!is_full()) {
#pragma unroll 1
      for (int at = lane_id(); at < count; at += 32) (*this)[at] = load(call, start + at);
    } else {
      Inputs inputs[ROWS];
#pragma unroll
      for (int row = 0; row < ROWS; row++) fetch<true>(call, start + (row * 32 + lane_id()) * VECTOR, inputs[row]);
#pragma unroll
      for (int row = 0; row < ROWS; row++) {
        const int at = row * 32 + lane_id();
        Values values;
#pragma unroll
        for (int k = 0; k < VECTOR; k++) values.item[k] = load(call, start + at * VECTOR + k, k, inputs[row]);
        vectors[at] = values;
      }
    }
    __syncwarp();
  }
};
