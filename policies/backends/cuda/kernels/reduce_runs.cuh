// Reduces runs in one pass. At each head the tile is left holding the total of the run before; the count of
// earlier heads, which look_back.cuh brings, then says where that total and the head's own key belong.

// Returns the position of a word's set bit that has `rank` others below it.
INLINE int nth_set_bit(uint64_t word, int rank) {
  int position = 0;
#pragma unroll
  for (int width = 32; width; width /= 2) {
    const int below = __popc(unsigned(word >> position) & unsigned((1ULL << width) - 1));
    if (rank >= below) rank -= below, position += width;
  }
  return position;
}

// Where most elements are heads, it is less work to try each place than to search for each head.
INLINE void emit_by_place(const Call& call, const Share& share, const Heads& heads, int64_t earlier_runs, int before_own) {
  constexpr int AT_ONCE = UNROLLED(ROWS);
#pragma unroll 1
  for (int first = lane_id(); first < WARP_SHARE; first += 32 * AT_ONCE) {
    Key keys[AT_ONCE];
#pragma unroll
    for (int k = 0; k < AT_ONCE; k++) keys[k] = key_at(call, share.start + min(first + 32 * k, share.count - 1));
#pragma unroll
    for (int k = 0; k < AT_ONCE; k++) {
      const unsigned place = first + 32 * k, owner = place / STRETCH;
      const uint64_t through = from_lane(heads.bits, owner) << (63 - place % STRETCH);
      const int64_t run = earlier_runs + (from_lane(before_own, owner) + __popcll(through) - 1);
      if (int64_t(through) >= 0) continue;
      emit_key(call, run, keys[k]);
      if (run > 0) emit_total(call, run - 1, share[place]);
    }
  }
}

// Lanes take the warp's heads in turn, whoever found them, so that neighbouring lanes store side by side.
INLINE void emit_share(const Call& call, const Share& share, const Heads& heads, int64_t earlier_runs) {
  int through_own = __popcll(heads.bits);
#pragma unroll
  for (int distance = 1; distance < 32; distance *= 2) {
    const int earlier = from_below(through_own, distance);
    if (lane_id() >= distance) through_own += earlier;
  }
  const int count = from_lane(through_own, 31), before_own = through_own - __popcll(heads.bits);
  constexpr int AT_ONCE = UNROLLED(4);
  if (2 * count > WARP_SHARE) return emit_by_place(call, share, heads, earlier_runs, before_own);
#pragma unroll 1
  for (int done = 0; done < count; done += 32 * AT_ONCE) {
    int places[AT_ONCE];
    Key keys[AT_ONCE];
#pragma unroll
    for (int k = 0; k < AT_ONCE; k++) {
      const int head = done + 32 * k + lane_id();
      if (done + 32 * k >= count) break;
      int owner = 0;
#pragma unroll
      for (int step = 16; step; step /= 2) owner += from_lane(before_own, owner + step) <= head ? step : 0;
      places[k] = owner * STRETCH + nth_set_bit(from_lane(heads.bits, owner), head - from_lane(before_own, owner));
      if (head < count) keys[k] = key_at(call, share.start + places[k]);
    }
#pragma unroll
    for (int k = 0; k < AT_ONCE; k++) {
      const int head = done + 32 * k + lane_id();
      if (head >= count) break;
      emit_key(call, earlier_runs + head, keys[k]);
      if (earlier_runs + head == 0) continue;
      emit_total(call, earlier_runs + head - 1, share[places[k]]);
    }
  }
}

KERNEL(THREADS, BLOCKS_PER_MULTIPROCESSOR) {
  const Share share(call);
  const Heads heads(call, share);
  Item total = {};
  share.rewrite_own([&](int at, Item& item) {
    const Item earlier = total;
    total = heads[at] ? opened(call, item) : at ? extend(call, total, item) : item;
    item = earlier;
  });
  const Value own = heads.with(call, total);
  Running<Value> before = before_stretch(call, share, own);

  if (heads.bits && before.started) {
    Item& unfinished = share[lane_id() * STRETCH + heads.first()];
    unfinished = heads[0] ? item_of(call, before.value) : extend(call, item_of(call, before.value), unfinished);
  }
  __syncwarp();
  emit_share(call, share, heads, from_lane(before.started ? before.value.p0 : 0LL, 0));
  if (share.own_count() && share.own_start() + share.own_count() == call.launch.size) {
    before.append(call, own);
    emit_total(call, before.value.p0 - 1, item_of(call, before.value));
  }
}
