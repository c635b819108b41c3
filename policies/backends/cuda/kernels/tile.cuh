// A tile of items in shared memory. Warps load and store it lane after lane, as global memory likes; each
// thread then works on a stretch of neighbours. ROWS is odd, so those stretches fall in different banks.

constexpr int WARPS = THREADS / 32, STRETCH = ROWS * VECTOR, WARP_SHARE = 32 * STRETCH, TILE = THREADS * STRETCH;
typedef decltype(load(*(const Call*)nullptr, 0)) Loaded;
typedef Pack<Loaded, VECTOR> Values;
constexpr int SCALARS_AT_ONCE = UNROLLED(FETCHES_VECTORS || VECTOR == 1 ? ROWS : 2 * ROWS);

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
  __device__ int64_t own_start() const { return start + lane_id() * STRETCH; }
  __device__ int own_count() const { return max(0, min(count - lane_id() * STRETCH, STRETCH)); }
  __device__ Loaded& operator[](int at) const { return ((Loaded*)vectors)[at]; }

  // For a full share. Shows `inspect` each vector's number and inputs, in order.
  template <typename Inspect>
  __device__ __forceinline__ void fill_by_vectors(const Call& call, Inspect inspect) const {
    constexpr int BATCHES = (ROWS * sizeof(Inputs) + FETCHED_BYTES - 1) / FETCHED_BYTES;
    constexpr int BATCH = (ROWS + BATCHES - 1) / BATCHES;
    Inputs inputs[BATCH];
#pragma unroll
    for (int row = 0; row < ROWS + BATCH; row++) {
      if (row >= BATCH) {
        const int at = (row - BATCH) * 32 + lane_id();
        Values values;
#pragma unroll
        for (int k = 0; k < VECTOR; k++) values.item[k] = load(call, start + at * VECTOR + k, k, inputs[row % BATCH]);
        inspect(at, inputs[row % BATCH]);
        vectors[at] = values;
      }
      if (row < ROWS) fetch<READS_ONCE>(call, start + (row * 32 + lane_id()) * VECTOR, inputs[row % BATCH]);
      if (row == BATCH - 1) prefetch_ahead(call, start, WARP_SHARE, TILE);
    }
    __syncwarp();
  }

  __device__ __forceinline__ void fill(const Call& call) const {
    if (is_full() && FETCHES_VECTORS) return fill_by_vectors(call, [](int, Inputs&) {});
    prefetch_ahead(call, start, WARP_SHARE, TILE);
    // Past the end the last element is loaded again. Without conditions, the loads are all in flight together.
#pragma unroll 1
    for (int first = lane_id(); first < count; first += 32 * SCALARS_AT_ONCE) {
      Loaded loaded[SCALARS_AT_ONCE];
#pragma unroll
      for (int k = 0; k < SCALARS_AT_ONCE; k++) loaded[k] = load(call, start + unsigned(min(first + 32 * k, count - 1)));
#pragma unroll
      for (int k = 0; k < SCALARS_AT_ONCE; k++) (*this)[first + 32 * k] = loaded[k];
    }
    __syncwarp();
  }

  // Lets `change` replace each item of this thread's stretch, in order.
  template <typename Change>
  __device__ __forceinline__ void rewrite_own(Change change) const {
    if (is_full()) {
#pragma unroll UNROLLED(ROWS)
      for (int row = 0; row < ROWS; row++) {
        Values values = vectors[lane_id() * ROWS + row];
#pragma unroll
        for (int k = 0; k < VECTOR; k++) change(row * VECTOR + k, values.item[k]);
        vectors[lane_id() * ROWS + row] = values;
      }
    } else {
#pragma unroll UNROLLED(4)
      for (int at = 0; at < own_count(); at++) change(at, (*this)[lane_id() * STRETCH + at]);
    }
  }
};

// Every thread calls this with the total of its stretch, and gets the fold of all that comes before that.
// The last tile also leaves the fold of everything as the launch's result.
INLINE Running<Value> before_stretch(const Call& call, const Share& share, const Value& own_total) {
  __shared__ Value warp_totals[WARPS];
  const int lanes = (share.count + STRETCH - 1) / STRETCH, warp = threadIdx.x / 32;
  const Value through_own = warp_scan(call, own_total, lanes);
  const Value earlier_lanes = from_below(through_own, 1);
  if (lane_id() == lanes - 1) warp_totals[warp] = through_own;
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
  if (lane_id() > 0 && lane_id() < lanes) before.append(call, earlier_lanes);
  if (blockIdx.x == block_count(call) - 1 && threadIdx.x == 0) {
    carry.append(call, widen(call, total.value));
    leave_result<Carry>(call.launch, carry.value);
  }
  return before;
}
