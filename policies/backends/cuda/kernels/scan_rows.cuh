// Lanes take turns by the vector. Each scans its vector, the group scans their totals, and all keep the carry.
//
// A lane reads its elements before it writes them, and writes no others, so `out` may be the input.

KERNEL(THREADS) {
  const Group group(call);
  Running<Carry> carry = group.before;
#pragma unroll 1
  for (int64_t done = 0; done < group.reach; done += group.batch()) {
    Batch<true> batch(call, group, done);
#pragma unroll
    for (int step = 0; step < STEPS; step++) {
      if (step && done + step * batch.stride >= group.reach) break;
      Value* within = batch.values[step].item;
      Value total = {};
#pragma unroll
      for (int k = 0; k < VECTOR; k++) {
        if (batch.has(step, k)) within[k] = total = batch.opens(step, k) ? within[k] : combine(call, total, within[k]);
      }
      const int count = max(0, min((batch.high - step * batch.stride + VECTOR - 1) / VECTOR, group.lanes));
      const Value through = group.scan(call, total, count), earlier = from_below(through, 1);
      const Value of_all = group.last_of(through, count);
      if (count == 0) continue;
      Running<Value> before = {narrow(call, carry.value), carry.started};
      carry.append(call, widen(call, of_all));
      if (group.rank >= count) continue;
      if (group.rank > 0) before.append(call, earlier);

      const int64_t at = batch.start + batch.offset(step);
      const bool is_whole = batch.has(step, 0) && batch.has(step, VECTOR - 1);
      Outputs outputs = {};
#pragma unroll
      for (int k = 0; k < VECTOR; k++) {
        if (!batch.has(step, k)) continue;
        const Value& own = within[EXCLUSIVE && k ? k - 1 : k];
        const Value prefix = EXCLUSIVE && batch.opens(step, k) ? before.value
                             : before.started                  ? combine(call, before.value, own) : own;
        if (ARE_ALIGNED || is_whole) {
          store(call, at + k, batch.guides[step][k], prefix, k, outputs);
        } else {
          store(call, at + k, batch.guides[step][k], prefix);
        }
      }
      if (is_whole) put(call, at, outputs);
    }
  }
  group.finish(call, carry.value);
}
