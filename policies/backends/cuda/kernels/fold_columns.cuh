// Each thread folds its share of a chunk's rows for VECTOR columns. The first of those that share a chunk then folds
// their totals, in order. They take turns by the row if the operator commutes. If not, each takes neighbouring rows.

KERNEL(THREADS, UNROLLED(BLOCKS_PER_MULTIPROCESSOR)) {
  const Columns own(call);
  const int64_t share = (own.rows + own.sharers - 1) >> own.sharer_bits;
  const int64_t first_row = COMMUTES ? own.rank : own.rank * share, step = own.inner << (COMMUTES ? own.sharer_bits : 0);
  int64_t at = own.first + first_row * own.inner;
  int64_t left = COMMUTES ? (own.rows - own.rank + own.sharers - 1) >> own.sharer_bits : min(share, own.rows - first_row);

  Pack<Carry, VECTOR> totals = {};
  bool started = own.start(call, totals);
  auto add_rows = [&](int count) __attribute__((always_inline)) {
    Inputs inputs[STEPS];
    Values values[STEPS];
    fetch_rows<COMMUTES>(call, at, step, count, inputs);
    for_each_element(count, [&](int row, int k) { values[row].item[k] = load(call, at + row * step + k, k, inputs[row]); });
    for_each_element(count, [&](int row, int k) {
      if (row) values[0].item[k] = combine(call, values[0].item[k], values[row].item[k]);
    });
#pragma unroll
    for (int k = 0; k < VECTOR; k++) {
      const Carry total = widen(call, values[0].item[k]);
      totals.item[k] = started ? chain(call, totals.item[k], total) : total;
    }
    started = true;
  };
#pragma unroll 1
  for (; left >= STEPS; left -= STEPS, at += STEPS * step) add_rows(STEPS);
  if (STEPS > 1 && left > 0) add_rows(left);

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
