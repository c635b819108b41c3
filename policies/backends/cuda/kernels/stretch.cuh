// A warp folds a stretch of the input, in order and a batch at a time.

constexpr int WARPS = THREADS / 32, PER_LANE = ROWS * VECTOR, BATCH = 32 * PER_LANE;

// Lanes take turns by the vector if the operator commutes. If not, each takes neighbours.
INLINE Value fold_lanes_share(const Call& call, int64_t start) {
  constexpr int STEP = COMMUTES ? 32 * VECTOR : VECTOR;
  const int64_t first = start + lane_id() * (COMMUTES ? VECTOR : PER_LANE);
  Inputs inputs[ROWS];
#pragma unroll
  for (int row = 0; row < ROWS; row++) fetch<COMMUTES>(call, first + row * STEP, inputs[row]);
  Running<Value> total;
#pragma unroll
  for (int row = 0; row < ROWS; row++) {
#pragma unroll
    for (int k = 0; k < VECTOR; k++) total.append(call, load(call, first + row * STEP + k, k, inputs[row]));
  }
  return total.value;
}

// For the ends of a stretch, which are no whole batch.
INLINE void append_singly(const Call& call, Running<Carry>& total, int64_t start, int64_t stop) {
  constexpr int AT_ONCE = UNROLLED(4);
#pragma unroll 1
  for (; start < stop; start += 32 * AT_ONCE) {
    const int count = clamped(stop - start, 32 * AT_ONCE), first = lane_id() * AT_ONCE;
    Value items[AT_ONCE] = {};
#pragma unroll
    for (int k = 0; k < AT_ONCE; k++) {
      if (first + k < count) items[k] = load(call, start + first + k);
    }
#pragma unroll
    for (int k = 1; k < AT_ONCE; k++) {
      if (first + k < count) items[0] = combine(call, items[0], items[k]);
    }
    total.append(call, widen(call, warp_total(call, items[0], (count + AT_ONCE - 1) / AT_ONCE)));
  }
}

// `start` is a multiple of VECTOR.
INLINE void append_stretch(const Call& call, Running<Carry>& total, int64_t start, int64_t stop) {
  Running<Carry> batches;
#pragma unroll 1
  for (; start + BATCH <= stop; start += BATCH) {
    const Value share = fold_lanes_share(call, start);
    batches.append(call, widen(call, COMMUTES ? share : warp_total(call, share, 32)));
  }
  if (batches.started) total.append(call, COMMUTES ? warp_total(call, batches.value, 32) : batches.value);
  append_singly(call, total, start, stop);
}
