// Reduces segments in one pass, as a scan of (starts a segment, value) that stores only at the segments' ends.
//
// Each thread walks its stretch of the tile. A segment that starts within the stretch is stored at once. At most one
// ends there having started earlier, and that waits for the fold of what comes before the stretch.

extern "C" __global__ __launch_bounds__(THREADS, BLOCKS_PER_MULTIPROCESSOR) void kernel(const __grid_constant__ Call call) {
  const Share share(call);
  const int count = share.own_count();
  const int64_t first = share.own_start();
  share.fill(call);

  int64_t segment = count ? segment_at(call, 0, first).p0 : 0, unfinished = -1;
  bool starts_segment = start_of(call, segment).p0 == first;
  int end = clamped(start_of(call, segment + 1).p0 - first, STRETCH + 1);
  Running<Value> total;
  Value unfinished_total = {};
#pragma unroll 1
  for (int row = 0; row * VECTOR < count; row++) {
    const Values values = share.vectors[lane_id() * ROWS + row];
#pragma unroll
    for (int k = 0; k < VECTOR; k++) {
      const int next = row * VECTOR + k + 1;
      if (next > count) break;
      total.append(call, paired(call, starts_segment, values.item[k]));
      starts_segment = next == end;
      if (!starts_segment) continue;
      if (total.value.p0) {
        emit(call, segment, total.value);
      } else {
        unfinished = segment, unfinished_total = total.value;
      }
      if (next == count) break;
      segment++;
      if (start_of(call, segment + 1).p0 == first + next) segment = segment_at(call, segment, first + next).p0;
      end = clamped(start_of(call, segment + 1).p0 - first, STRETCH + 1);
    }
  }
  const Running<Value> before = before_stretch(call, share, total.value);
  if (unfinished >= 0) emit(call, unfinished, combine(call, before.value, unfinished_total));
}
