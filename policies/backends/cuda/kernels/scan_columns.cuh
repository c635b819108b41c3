// The threads that share a chunk go down it together. In each round a thread scans a few neighbouring rows in its
// registers, and the first thread chains their totals and hands each one what comes before its rows.
//
// A thread reads its elements before it writes them, and no other touches those, so `out` may be the input.

KERNEL(THREADS) {
  const Columns own(call);
  Values* shared = shared_tile<Values>() + threadIdx.x;
  Pack<Carry, VECTOR> carries = {};
  bool started = own.start(call, carries);

#pragma unroll 1
  for (int64_t round = 0; round < own.longest; round += STEPS << own.sharer_bits) {
    const int64_t first_row = round + own.rank * STEPS, at = own.first + first_row * own.inner;
    const int count = clamped(own.rows - first_row, STEPS);
    Values values[STEPS];
    load_rows<true>(call, at, own.inner, count, values);
    Values total = values[0];
#pragma unroll
    for (int row = 1; row < STEPS; row++) {
      if (row >= count) break;
#pragma unroll
      for (int k = 0; k < VECTOR; k++) total.item[k] = combine(call, total.item[k], values[row].item[k]);
      values[row] = total;
    }
    *shared = total;
    if (own.sharers > 1) __syncthreads();

    const bool has_before = started || own.rank > 0;
    const int busy = own.rank ? 0 : (clamped(own.rows - round, STEPS << own.sharer_bits) + STEPS - 1) / STEPS;
#pragma unroll UNROLLED(4)
    for (int rank = 0; rank < busy; rank++) {
      const Values next = shared[rank * own.across];
      Values before;
#pragma unroll
      for (int k = 0; k < VECTOR; k++) {
        before.item[k] = narrow(call, carries.item[k]);
        carries.item[k] = started ? chain(call, carries.item[k], widen(call, next.item[k])) : widen(call, next.item[k]);
      }
      shared[rank * own.across] = before;
      started = true;
    }
    if (own.sharers > 1) __syncthreads();

    const Values before = *shared;
#pragma unroll
    for (int row = 0; row < STEPS; row++) {
      if (row >= count) break;
      Outputs outputs = {};
#pragma unroll
      for (int k = 0; k < VECTOR; k++) {
        const Value within = values[EXCLUSIVE && row ? row - 1 : row].item[k];
        const Value prefix = EXCLUSIVE && !row ? before.item[k] : has_before ? combine(call, before.item[k], within) : within;
        store(call, at + row * own.inner + k, prefix, k, outputs);
      }
      put(call, at + row * own.inner, outputs);
    }
  }
  own.finish(call, carries);
}
