// Single-pass select. Each warp compacts its share of a tile into shared memory, kept elements from the front
// and dropped ones from the back; look_back.cuh then counts what the earlier tiles kept. Value and Carry are counts.

constexpr int WARPS = THREADS / 32, WARP_SHARE = 32 * ROWS * VECTOR, TILE = WARPS * WARP_SHARE;

// Lanes hold Count neighbours each. `seen` and `kept` count the warp's elements so far.
template <int Count>
INLINE void compact(const Call& call, const Judged (&judged)[Count], bool is_real, Item* share, int seen, int& kept) {
  int before = kept;
#pragma unroll
  for (int k = 0; k < Count; k++) {
    const unsigned keepers = __ballot_sync(ALL_LANES, judged[k].p0);
    before += __popc(keepers & earlier_lanes());
    kept += __popc(keepers);
  }
#pragma unroll
  for (int k = 0; k < Count; k++) {
    if (judged[k].p0) {
      share[before++] = item_of(call, judged[k]);
    } else if (KEEPS_DROPPED && is_real) {
      share[WARP_SHARE - 1 - (seen + lane_id() * Count + k - before)] = item_of(call, judged[k]);
    }
  }
}

KERNEL(THREADS, BLOCKS_PER_MULTIPROCESSOR) {
  __shared__ int warp_counts[WARPS];
  const int warp = threadIdx.x / 32;
  const int64_t start = int64_t(blockIdx.x) * TILE + warp * WARP_SHARE;
  const int count = clamped(call.launch.size - start, WARP_SHARE);
  Item* share = shared_tile<Item>() + warp * WARP_SHARE;
  int kept = 0;
  if (count == WARP_SHARE) {
    Inputs inputs[ROWS];
#pragma unroll
    for (int row = 0; row < ROWS; row++) fetch<true>(call, start + (row * 32 + lane_id()) * VECTOR, inputs[row]);
    prefetch_ahead(call, start, WARP_SHARE, TILE);
#pragma unroll
    for (int row = 0; row < ROWS; row++) {
      Judged judged[VECTOR];
#pragma unroll
      for (int k = 0; k < VECTOR; k++) judged[k] = load(call, start + (row * 32 + lane_id()) * VECTOR + k, k, inputs[row]);
      compact(call, judged, true, share, row * 32 * VECTOR, kept);
    }
  } else {
    constexpr int AT_ONCE = UNROLLED(8);
#pragma unroll 1
    for (int seen = 0; seen < count; seen += 32 * AT_ONCE) {
      Judged judged[AT_ONCE][1] = {};
#pragma unroll
      for (int k = 0; k < AT_ONCE; k++) {
        if (seen + 32 * k + lane_id() < count) judged[k][0] = load(call, start + seen + 32 * k + lane_id());
      }
#pragma unroll
      for (int k = 0; k < AT_ONCE; k++) compact(call, judged[k], seen + 32 * k + lane_id() < count, share, seen + 32 * k, kept);
    }
  }
  if (lane_id() == 0) warp_counts[warp] = kept;
  __syncthreads();

  int total = 0, earlier_warps = 0;
#pragma unroll
  for (int each = 0; each < WARPS; each++) {
    if (each == warp) earlier_warps = total;
    total += warp_counts[each];
  }
  const int64_t earlier_tiles = LookBack(call).carry(Value{total}).value.p0, first = earlier_tiles + earlier_warps;
#pragma unroll 4
  for (int at = lane_id(); at < kept; at += 32) keep(call, first + at, share[at]);
  if (KEEPS_DROPPED) {
    const int64_t first_dropped = first_position(call).p0 + start - first;
#pragma unroll 4
    for (int at = lane_id(); at < count - kept; at += 32) drop(call, first_dropped + at, share[WARP_SHARE - 1 - at]);
  }
  if (blockIdx.x == block_count(call) - 1 && threadIdx.x == 0) leave_result<int64_t>(call.launch, earlier_tiles + total);
}
