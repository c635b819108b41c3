// Folds ragged segments in one launch. Each warp takes an equal piece of the work, cut as balancing.py does it, and
// goes through it a window of items at a time. Warps meet only at the end, to finish the segments that they share.
//
// Order: a segment's total is chained from left to right over windows, warps and blocks, whose bounds depend on the
// offsets and the grid alone. Progress: a block publishes before it waits, and waits only for earlier blocks.

static_assert(STRETCH <= 32, "the marks of a thread's items are one word");

// Loads are issued a batch at a time, so that those which depend on them, as a gather's do, are in flight together.
INLINE void fill_window(const Call& call, const Share& share) {
  constexpr int BATCHES = (ROWS * sizeof(Inputs) + FETCHED_BYTES - 1) / FETCHED_BYTES, BATCH = (ROWS + BATCHES - 1) / BATCHES;
  int failed = 0;
  if (share.is_full() && FETCHES_VECTORS) {
#pragma unroll UNROLLED(BATCHES)
    for (int first = 0; first < ROWS; first += BATCH) {
      Inputs inputs[BATCH];
      auto at = [&](int row) { return (first + row) * 32 + lane_id(); };
#pragma unroll
      for (int row = 0; row < BATCH && first + row < ROWS; row++) fetch<true>(call, share.start + at(row) * VECTOR, inputs[row]);
#pragma unroll
      for (int row = 0; row < BATCH && first + row < ROWS; row++) {
        Values values;
#pragma unroll
        for (int k = 0; k < VECTOR; k++) values.item[k] = load(call, share.start + at(row) * VECTOR + k, k, inputs[row], failed);
        share.vectors[at(row)] = values;
      }
    }
  } else {
    constexpr int AT_ONCE = UNROLLED(STRETCH < 6 ? STRETCH : 6);
#pragma unroll 1
    for (int first = lane_id(); first < share.count; first += 32 * AT_ONCE) {
      Value items[AT_ONCE];
#pragma unroll
      for (int k = 0; k < AT_ONCE; k++) items[k] = load(call, share.start + min(first + 32 * k, share.count - 1), failed);
#pragma unroll
      for (int k = 0; k < AT_ONCE; k++) {
        if (first + 32 * k < share.count) share[first + 32 * k] = items[k];
      }
    }
  }
  if (failed) report(call.launch, failed);
  __syncwarp();
}

struct Piece {
  int64_t segment, position;  // The next to end, and the next item.
  const int64_t last_segment, stop;
  Running<Carry> open;  // This piece's items so far of the segment that has not ended.

  __device__ __forceinline__ int64_t end_of(const Call& call, int64_t first) const {
    return offset(call, min(first + lane_id() + 1, last_segment)).p0;
  }

  // Marks the last item of each segment that ends in the window. Returns the first that does not, or -1 if the
  // offsets are wrong. The ends of the first 64 are given, so that they were loaded along with the items.
  __device__ __forceinline__ int64_t mark_ends(const Call& call, int count, unsigned* marks, int64_t end, int64_t later_end) const {
    for (int64_t first = segment;; first += 32, end = later_end, later_end = end_of(call, first + 32)) {
      const bool is_real = first + lane_id() < last_segment;
      const int64_t begin = offset(call, min(first + lane_id(), last_segment)).p0;
      if (__any_sync(ALL_LANES, is_real && (begin > end || end > stop))) return -1;
      const bool ends_here = is_real && end <= position + count;
      if (ends_here && end > max(begin, position)) {
        const unsigned at = end - 1 - position;
        atomicOr(marks + at / STRETCH, 1u << at % STRETCH);
      }
      const unsigned later = ~__ballot_sync(ALL_LANES, ends_here);
      if (later) return first + __ffs(later) - 1;
    }
  }

  // Leaves each segment's total in place of its last item. Returns the fold of the items after the last mark.
  __device__ __forceinline__ Running<Value> fold_window(const Call& call, const Share& share, unsigned marks) const {
    Running<Value> own;
    auto take = [&](int at, const Value& item) {
      own.append(call, item);
      if (marks >> at & 1) share[lane_id() * STRETCH + at] = own.value, own.started = false;
    };
    if (share.is_full()) {
#pragma unroll UNROLLED(ROWS)
      for (int row = 0; row < ROWS; row++) {
        const Values values = share.vectors[lane_id() * ROWS + row];
#pragma unroll
        for (int k = 0; k < VECTOR; k++) take(row * VECTOR + k, values.item[k]);
      }
    } else {
#pragma unroll 1
      for (int at = 0; at < share.own_count(); at++) take(at, Value(share[lane_id() * STRETCH + at]));
    }
    const unsigned unfinished = __ballot_sync(ALL_LANES, own.started);
    const unsigned starts = __ballot_sync(ALL_LANES, marks) | ~(unfinished << 1);
    const int reach = lane_id() - 31 + __clz(starts & (earlier_lanes() << 1 | 1));
#pragma unroll UNROLLED(5)
    for (int distance = 1; distance < 32; distance *= 2) {
      const Value earlier = from_below(own.value, distance);
      if (own.started && distance <= reach) own.value = combine(call, earlier, own.value);
    }
    const Value before = from_below(own.value, 1);
    if (marks && unfinished << 1 >> lane_id() & 1) {
      Value& first = share[lane_id() * STRETCH + __ffs(marks) - 1];
      first = combine(call, before, first);
    }
    const int last = max(share.count - 1, 0) / STRETCH;
    return {from_lane(own.value, last), bool(unfinished >> last & 1)};
  }

  // Returns false if the offsets are wrong. The total of segment `shared` goes to `leading`, to be finished later.
  __device__ __forceinline__ bool advance(const Call& call, unsigned* marks, int64_t shared, Carry& leading) {
    Share share(call);
    share.start = position, share.count = clamped(stop - position, WARP_SHARE - position % VECTOR);
    const int64_t next = position + share.count;
    if (TILES_AHEAD) prefetch_source(call, next, clamped(stop - next, WARP_SHARE));
    marks[lane_id()] = 0;
    const int64_t first_ends = end_of(call, segment), later_ends = end_of(call, segment + 32);
    fill_window(call, share);
    const int64_t ended = mark_ends(call, share.count, marks, first_ends, later_ends);
    if (ended < 0) return false;
    __syncwarp();
    const Running<Value> rest = fold_window(call, share, marks[lane_id()]);
    __syncwarp();
#pragma unroll UNROLLED(2)
    for (int64_t each = segment + lane_id(); each < ended; each += 32) {
      const int64_t begin = offset(call, each).p0, end = offset(call, each + 1).p0;
      if (end <= max(begin, position) || end > next) {
        emit_empty(call, each);
        continue;
      }
      Running<Carry> total = {open.value, open.started && each == segment};
      total.append(call, widen(call, share[end - 1 - position]));
      if (each == shared) leading = total.value;
      if (each != shared) emit(call, each, total.value);
    }
    __syncwarp();
    open.started &= ended == segment;
    if (rest.started) open.append(call, widen(call, rest.value));
    segment = ended, position = next;
    return true;
  }
};

// A whole warp calls this, for the fold of what the blocks from `first` up to its own have left open.
INLINE Carry open_in_blocks(const Call& call, const Slots<Carry>& slots, int first) {
  const int each = divide_up(blockIdx.x - first, 32), start = first + lane_id() * each;
  Running<Carry> own;
#pragma unroll 1
  for (int block = start; block < min(start + each, int(blockIdx.x)); block++) own.append(call, slots.read(block));
  return warp_total(call, own.value, divide_up(blockIdx.x - first, each));
}

KERNEL(THREADS, BLOCKS_PER_MULTIPROCESSOR) {
  __shared__ unsigned marks[WARPS][32];
  __shared__ Carry leading[WARPS], trailing[WARPS];
  __shared__ bool is_open[WARPS], has_start[WARPS];
  const int warp = threadIdx.x / 32, first_warp = blockIdx.x * WARPS;
  const int64_t grain = divide_up(call.launch.size, int64_t(block_count(call)) * WARPS);
  const Cut own = cut(call, (first_warp + warp + (lane_id() > 0)) * grain), from = from_lane(own, 0), to = from_lane(own, 1);
  const int64_t begin = offset(call, from.p0).p0;
  const bool continues = from.p1 > begin;
  Piece piece = {from.p0, from.p1, to.p0, to.p1};
  bool is_valid = from.p0 <= to.p0 && from.p1 <= to.p1;
  while (is_valid && (piece.segment < to.p0 || piece.position < to.p1)) {
    is_valid = piece.advance(call, marks[warp], continues ? from.p0 : -1, leading[warp]);
  }
  if (!is_valid) refuse(call);
  if (lane_id() == 0) {
    trailing[warp] = piece.open.value, is_open[warp] = piece.open.started;
    has_start[warp] = !continues || to.p0 > from.p0;
  }
  __syncthreads();

  auto append_warps = [&](Running<Carry>& total, int count) {
#pragma unroll 1
    for (int each = 0; each < count; each++) {
      total.started &= !has_start[each];
      if (is_open[each]) total.append(call, trailing[each]);
    }
  };
  const Slots<Carry> slots = {call.launch.slots, call.launch.epoch};
  if (threadIdx.x == 0) {
    Running<Carry> of_block;
    append_warps(of_block, WARPS);
    slots.publish(blockIdx.x, of_block.value);
  }
  __syncwarp();
  if (!is_valid || !continues || to.p0 == from.p0) return;
  const int first_block = clamped((begin - offset(call, 0).p0 + from.p0) / (grain * WARPS), blockIdx.x);
  Running<Carry> total;
  if (first_block < blockIdx.x) total = {open_in_blocks(call, slots, first_block), true};
  if (lane_id() == 0) {
    append_warps(total, warp);
    total.append(call, leading[warp]);
    emit(call, from.p0, total.value);
  }
}
