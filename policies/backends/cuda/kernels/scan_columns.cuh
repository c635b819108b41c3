// The threads that share a chunk go down it together. In each round a thread scans a few neighbouring rows in its
// registers, and learns through shared memory what comes before those.
//
// A thread reads its elements before it writes them, and no other touches those, so `out` may be the input.

// Of a vector of columns: how many threads have rows in this round, and whether anything comes before the first.
struct Round {
  short busy;
  bool started;
};

// A thread to a column. Each of its totals is replaced by what comes before it.
INLINE void chain_totals(const Call& call, int columns, const Round* rounds, Carry* carries, Value* totals) {
#pragma unroll 1
  for (int column = threadIdx.x; column < columns; column += THREADS) {
    const Round round = rounds[column / VECTOR];
    if (round.busy == 0) continue;
    const Carry first = widen(call, totals[column]);
    totals[column] = narrow(call, carries[column]);
    Carry carry = round.started ? chain(call, carries[column], first) : first;
#pragma unroll UNROLLED(4)
    for (int rank = 1; rank < round.busy; rank++) {
      const Value next = totals[rank * columns + column];
      totals[rank * columns + column] = narrow(call, carry);
      carry = chain(call, carry, widen(call, next));
    }
    carries[column] = carry;
  }
}

KERNEL(THREADS) {
  __shared__ Round rounds[THREADS];
  const Columns own(call);
  Pack<Carry, VECTOR>* carries = shared_tile<Pack<Carry, VECTOR>>() + threadIdx.x;
  Values* shared = (Values*)(shared_tile<Pack<Carry, VECTOR>>() + THREADS) + threadIdx.x;
  bool started = own.start(call, *carries);

  const int rows_in_round = STEPS << own.sharer_bits;
  int64_t at = own.first + own.rank * STEPS * own.inner, left = own.rows - own.rank * STEPS;
  Inputs inputs[STEPS];
  fetch_rows<true>(call, at, own.inner, clamped(left, STEPS), inputs);
#pragma unroll 1
  for (int64_t done = 0; done < own.longest; done += rows_in_round, at += rows_in_round * own.inner) {
    const int count = clamped(left, STEPS);
    Values values[STEPS];
    Guide guides[STEPS][VECTOR];
    for_each_element(count, [&](int row, int k) {
      values[row].item[k] = load(call, at + row * own.inner + k, k, inputs[row]);
      guides[row][k] = guide(call, at + row * own.inner + k, k, inputs[row]);
    });
    // The next round's elements arrive while this one waits.
    fetch_rows<true>(call, at + rows_in_round * own.inner, own.inner, clamped(left - rows_in_round, STEPS), inputs);
    Values total = values[0];
#pragma unroll
    for (int row = 1; row < STEPS; row++) {
      if (row >= count) break;
#pragma unroll
      for (int k = 0; k < VECTOR; k++) total.item[k] = combine(call, total.item[k], values[row].item[k]);
      values[row] = total;
    }
    *shared = total;
    if (own.rank == 0) {
      rounds[threadIdx.x] = {short((clamped(left, rows_in_round) + STEPS - 1) / STEPS), started};
    }
    left -= rows_in_round;
    __syncthreads();
    chain_totals(call, own.across * VECTOR, rounds, (Carry*)(carries - threadIdx.x), (Value*)(shared - threadIdx.x));
    __syncthreads();

    const bool has_before = started || own.rank > 0;
    started = true;
    const Values before = *shared;
#pragma unroll
    for (int row = 0; row < STEPS; row++) {
      if (row >= count) break;
      Outputs outputs = {};
#pragma unroll
      for (int k = 0; k < VECTOR; k++) {
        const Value within = values[EXCLUSIVE && row ? row - 1 : row].item[k];
        const Value prefix = EXCLUSIVE && !row ? before.item[k] : has_before ? combine(call, before.item[k], within) : within;
        store(call, at + row * own.inner + k, guides[row][k], prefix, k, outputs);
      }
      put(call, at + row * own.inner, outputs);
    }
  }
  own.finish(call, *carries);
}
