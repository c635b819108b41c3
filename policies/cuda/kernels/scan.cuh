// Single-pass scan: a block scans one tile, and takes its carry from the tiles before it (look_back.cuh).
//
// The tile waits in shared memory, not in registers, so that a multiprocessor holds enough tiles to keep
// loading while some of them wait. All of it is read before any of it is written, so `out` may be the input.

// Replaces each value of the thread's run by its prefix within the run, and returns the run's total.
// An exclusive scan leaves nothing meaningful in the first position.
INLINE Value scan_run(const Call& call, const Share& share) {
  Running<Value> total;
  auto step = [&](Value& item) {
    const Value before = total.value;
    total.append(call, item);
    item = EXCLUSIVE ? before : total.value;
  };
  if (share.is_full()) {
#pragma unroll UNROLLED(ROWS)
    for (int row = 0; row < ROWS; row++) {
      Values values = share.vectors[lane_id() * ROWS + row];
#pragma unroll
      for (int k = 0; k < VECTOR; k++) step(values.item[k]);
      share.vectors[lane_id() * ROWS + row] = values;
    }
  } else {
#pragma unroll 1
    for (int at = lane_id() * RUN; at < min(share.count, (lane_id() + 1) * RUN); at++) step(share[at]);
  }
  return total.value;
}

INLINE Value finish(const Call& call, const Value& before_run, const Value& within_run, bool starts_run) {
  return EXCLUSIVE && starts_run ? before_run : combine(call, before_run, within_run);
}

// `before` is the fold of all that comes before this thread's run.
INLINE void store_share(const Call& call, const Share& share, const Running<Value>& before) {
  if (share.is_full() && __all_sync(ALL_LANES, before.started)) {
#pragma unroll UNROLLED(5)
    for (int row = 0; row < ROWS; row++) {
      const int at = row * 32 + lane_id();
      const int64_t first = share.start + at * VECTOR;
      const Value before_run = from_lane(before.value, at / ROWS);
      const Values values = share.vectors[at];
      Outputs outputs = {};
#pragma unroll
      for (int k = 0; k < VECTOR; k++) {
        store(call, first + k, finish(call, before_run, values.item[k], k == 0 && at % ROWS == 0), k, outputs);
      }
      put(call, first, outputs);
    }
    return;
  }
#pragma unroll 1
  for (int row_start = 0; row_start < share.count; row_start += 32) {
    const int at = row_start + lane_id();
    const Running<Value> before_run = from_lane(before, at / RUN);
    if (at >= share.count) break;
    store(call, share.start + at, before_run.started ? finish(call, before_run.value, share[at], at % RUN == 0) : share[at]);
  }
}

extern "C" __global__ __launch_bounds__(THREADS, BLOCKS_PER_MULTIPROCESSOR) void kernel(const __grid_constant__ Call call) {
  __shared__ Value warp_totals[WARPS];
  const Share share(call);
  share.fill(call);
  const int lanes = (share.count + RUN - 1) / RUN, warp = threadIdx.x / 32;
  const Value through_run = warp_scan(call, scan_run(call, share), lanes);
  const Value earlier_runs = from_below(through_run, 1);
  if (lane_id() == lanes - 1) warp_totals[warp] = through_run;
  __syncthreads();

  const int warps = min((call.launch.size - int64_t(blockIdx.x) * TILE + WARP_SHARE - 1) / WARP_SHARE, int64_t(WARPS));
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
  store_share(call, share, before);
  if (blockIdx.x == gridDim.x - 1 && threadIdx.x == 0) {
    carry.append(call, widen(call, total.value));
    *(Carry*)call.launch.result = carry.value;
  }
}
