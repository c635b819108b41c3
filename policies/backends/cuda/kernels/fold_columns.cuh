// Each thread folds its share of a chunk's rows for VECTOR columns. The first of those that share a chunk then folds
// their totals, in order. They take turns by the row if the operator commutes. If not, each takes neighbouring rows.

KERNEL(THREADS) {
  const Columns own(call);
  const int64_t share = (own.rows + own.sharers - 1) >> own.sharer_bits;
  const int64_t first_row = COMMUTES ? own.rank : own.rank * share, step = own.inner << (COMMUTES ? own.sharer_bits : 0);
  int64_t at = own.first + first_row * own.inner;
  int64_t left = COMMUTES ? (own.rows - own.rank + own.sharers - 1) >> own.sharer_bits : min(share, own.rows - first_row);

  Pack<Carry, VECTOR> totals = {};
  bool started = own.start(call, totals);
#pragma unroll 1
  for (; left > 0; left -= STEPS, at += STEPS * step) {
    const int count = clamped(left, STEPS);
    Values values[STEPS];
    load_rows<COMMUTES>(call, at, step, count, values);
#pragma unroll
    for (int k = 0; k < VECTOR; k++) {
      Value total = values[0].item[k];
#pragma unroll
      for (int row = 1; row < STEPS; row++) {
        if (row < count) total = combine(call, total, values[row].item[k]);
      }
      totals.item[k] = started ? chain(call, totals.item[k], widen(call, total)) : widen(call, total);
    }
    started = true;
  }

  if (own.sharers > 1) {
    Pack<Carry, VECTOR>* shared = shared_tile<Pack<Carry, VECTOR>>() + threadIdx.x;
    *shared = totals;
    __syncthreads();
    if (own.rank > 0) return;
#pragma unroll UNROLLED(4)
    for (int rank = 1; rank < own.sharers; rank++) {
      if ((COMMUTES ? rank : rank * share) >= own.rows) break;
      const Pack<Carry, VECTOR> later = shared[rank * own.across];
#pragma unroll
      for (int k = 0; k < VECTOR; k++) totals.item[k] = chain(call, totals.item[k], later.item[k]);
    }
  }
  own.finish(call, totals);
}
