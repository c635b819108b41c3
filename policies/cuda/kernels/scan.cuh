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

INLINE Value finish(const Call& call, const Value& before, const Value& within_run, bool starts_run) {
  return EXCLUSIVE && starts_run ? before : combine(call, before, within_run);
}

// `before` is the fold of all that comes before this thread's run.
INLINE void store_share(const Call& call, const Share& share, const Running<Value>& before) {
  if (share.is_full() && __all_sync(ALL_LANES, before.started)) {
#pragma unroll UNROLLED(5)
    for (int row = 0; row < ROWS; row++) {
      const int at = row * 32 + lane_id();
      const int64_t first = share.start + at * VECTOR;
      const Value owners = from_lane(before.value, at / ROWS);
      const Values values = share.vectors[at];
      Outputs outputs = {};
#pragma unroll
      for (int k = 0; k < VECTOR; k++) {
        store(call, first + k, finish(call, owners, values.item[k], k == 0 && at % ROWS == 0), k, outputs);
      }
      put(call, first, outputs);
    }
    return;
  }
#pragma unroll 1
  for (int row_start = 0; row_start < share.count; row_start += 32) {
    const int at = row_start + lane_id();
    const Running<Value> owners = from_lane(before, at / RUN);
    if (at >= share.count) break;
    store(call, share.start + at, owners.started ? finish(call, owners.value, share[at], at % RUN == 0) : share[at]);
  }
}

extern "C" __global__ __launch_bounds__(THREADS, BLOCKS_PER_MULTIPROCESSOR) void kernel(const __grid_constant__ Call call) {
  const Share share(call);
  share.fill(call);
  store_share(call, share, before_run(call, share, scan_run(call, share)));
}
