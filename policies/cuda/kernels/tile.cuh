// A tile of values in shared memory. Warps load and store it in vectors, lane after lane, as global memory
// likes; each thread then works on a run of neighbours. ROWS is odd, so those runs fall in different banks.

constexpr int WARPS = THREADS / 32, RUN = ROWS * VECTOR, WARP_SHARE = 32 * RUN, TILE = THREADS * RUN;
typedef decltype(load(*(const Call*)nullptr, 0)) Loaded;
typedef Pack<Loaded, VECTOR> Values;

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
  __device__ Loaded& operator[](int at) const { return vectors[at / VECTOR].item[at % VECTOR]; }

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

// Every thread calls this with the total of its run, and gets the fold of all that comes before that run.
// The last tile also leaves the fold of everything as the launch's result.
INLINE Running<Value> before_run(const Call& call, const Share& share, const Value& run_total) {
  __shared__ Value warp_totals[WARPS];
  const int lanes = (share.count + RUN - 1) / RUN, warp = threadIdx.x / 32;
  const Value through_run = warp_scan(call, run_total, lanes);
  const Value earlier_runs = from_below(through_run, 1);
  if (lane_id() == lanes - 1) warp_totals[warp] = through_run;
  __syncthreads();

  const int warps = (clamped(call.launch.size - int64_t(blockIdx.x) * TILE, TILE) + WARP_SHARE - 1) / WARP_SHARE;
  Running<Value> total, earlier_warps;
#pragma unroll UNROLLED(WARPS)
  for (int each = 0; each < WARPS; each++) {
    if (each == warp) earlier_warps = total;
    if (each < warps) total.append(call, warp_totals[each]);
  }
  Running<Carry> carry = LookBack(call).carry(total.value);

  Running<Value> before = {narrow(call, carry.value), carry.started};
  if (earlier_warps.started && lanes > 0) before.append(call, earlier_warps.value);
  if (lane_id() > 0 && lane_id() < lanes) before.append(call, earlier_runs);
  if (blockIdx.x == gridDim.x - 1 && threadIdx.x == 0) {
    carry.append(call, widen(call, total.value));
    *(Carry*)call.launch.result = carry.value;
  }
  return before;
}
