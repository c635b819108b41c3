// If the operator commutes, lanes take turns by the vector and meet only at the end. If not, each takes neighbouring
// vectors, and they meet after every batch.

template <bool IsFull>
INLINE Value fold_share(const Call& call, const Group& group, int64_t done) {
  const Batch<COMMUTES, IsFull> batch(call, group, done);
  Value share = {};
#pragma unroll
  for (int step = 0; step < STEPS; step++) {
#pragma unroll
    for (int k = 0; k < VECTOR; k++) {
      const Value& next = batch.values[step].item[k];
      if (batch.has(step, k)) share = !step && batch.opens(step, k) ? next : combine(call, share, next);
    }
  }
  return share;
}

KERNEL(THREADS, UNROLLED(BLOCKS_PER_MULTIPROCESSOR)) {
  const Group group(call);
  Running<Carry> total = COMMUTES && group.rank > 0 ? Running<Carry>{} : group.before;
#pragma unroll 1
  for (int64_t done = 0; done < group.reach; done += group.batch()) {
    const int count = clamped(group.stop - group.aligned - done, group.batch());
    const bool is_full = UNROLLS && count == group.batch() && group.aligned + done >= group.start;
    Value share = is_full ? fold_share<true>(call, group, done) : fold_share<false>(call, group, done);
    if (!COMMUTES) {
      const int lanes = (count + STEPS * VECTOR - 1) / (STEPS * VECTOR);
      share = group.last_of(group.scan(call, share, lanes), lanes);
    }
    if (count > (COMMUTES ? group.rank * VECTOR : 0)) total.append(call, widen(call, share));
  }
  if (COMMUTES) {
    const int count = clamped((group.stop - group.aligned + VECTOR - 1) / VECTOR, group.lanes);
    total.value = group.last_of(group.scan(call, total.value, count), count);
  }
  group.finish(call, total.value);
}
