// Single-pass scan: a block scans one tile, and takes its carry from the tiles before it (look_back.cuh).
//
// The tile waits in shared memory, not in registers, so that a multiprocessor holds enough tiles to keep
// loading while some of them wait. All of it is read before any of it is written, so `out` may be the input.

// Replaces each item of the thread's stretch by its prefix within the stretch, and returns the last prefix.
// An exclusive scan leaves nothing meaningful in the first position, unless that is a head.
INLINE Item scan_stretch(const Call& call, const Share& share, const Heads& heads) {
  Item total = {};
  share.rewrite_own([&](int at, Item& item) {
    const Item before = heads[at] ? initial(call) : total;
    total = heads[at] ? opened(call, item) : at ? extend(call, total, item) : item;
    item = EXCLUSIVE ? before : total;
  });
  return total;
}

// What comes before a stretch, and how many of the stretch's items continue from that.
struct Lead {
  Item before;
  int reach;

  __device__ __forceinline__ Item finish(const Call& call, const Item& within_stretch, int at) const {
    return at >= reach ? within_stretch : EXCLUSIVE && at == 0 ? before : extend(call, before, within_stretch);
  }
};

INLINE void store_share(const Call& call, const Share& share, const Lead& own) {
  __syncwarp();
  if (share.is_full() && PUTS_VECTORS) {
#pragma unroll UNROLLED(5)
    for (int row = 0; row < ROWS; row++) {
      const int at = row * 32 + lane_id();
      const int64_t first = share.start + at * VECTOR;
      const Lead owners = from_lane(own, at / ROWS);
      const Values values = share.vectors[at];
      Outputs outputs = {};
#pragma unroll
      for (int k = 0; k < VECTOR; k++) {
        store(call, first + k, owners.finish(call, values.item[k], at % ROWS * VECTOR + k), k, outputs);
      }
      put(call, first, outputs);
    }
    return;
  }
#pragma unroll UNROLLED(4)
  for (int row_start = 0; row_start < share.count; row_start += 32) {
    const unsigned at = row_start + lane_id();
    const Lead owners = from_lane(own, at / STRETCH);
    if (at < share.count) store(call, share.start + at, owners.finish(call, share[at], at % STRETCH));
  }
}

KERNEL(THREADS, BLOCKS_PER_MULTIPROCESSOR) {
  const Share share(call);
  const Heads heads(call, share);
  const Running<Value> before = before_stretch(call, share, heads.with(call, scan_stretch(call, share, heads)));
  store_share(call, share, {item_of(call, before.value), before.started ? heads.first() : 0});
}
