// Gives a tile the fold of all the tiles before it, with the same bits on every run.
//
// Tiles form groups of 32. A tile publishes its total; a group's last tile also publishes the group's total
// and then the prefix through it. A tile's carry is folded from three pieces, which three warps fetch at once:
//
//   the prefix through the group before last  (the nearest published prefix, then group totals, left to right)
//   the last group's total                    (from its 32 tiles, which is sooner than waiting for its last one)
//   the earlier tiles of its own group
//
// Order: a prefix is always the left-to-right chain of group totals, wherever the search for one stops, and a
// group's total is always the same tree. So timing never changes the rounding.
//
// Progress: a tile publishes its total before it waits, and waits only for earlier tiles. Blocks start in the
// order of their index and are never set aside, as on every NVIDIA GPU.

struct LookBack {
  const Call& call;
  const int tile, group, rank;
  const Slots<Value> tile_totals;
  const Slots<Carry> groups;  // For each, its total and then the prefix through it.

  __device__ __forceinline__ explicit LookBack(const Call& call)
      : call(call), tile(blockIdx.x), group(tile / 32), rank(tile % 32),
        tile_totals{call.launch.slots, call.launch.epoch},
        groups{tile_totals.after(block_count(call)), call.launch.epoch} {}

  __device__ __forceinline__ Carry prefix_through(int last) const {
    const int watched = last - lane_id();
    Carry total = {}, prefix = {};
    int nearest;
    for (;; __nanosleep(POLL_NANOSECONDS)) {
      bool has_total = false, has_prefix = false;
      if (watched >= 0 && lane_id() < WATCHED_GROUPS) {
        has_total = groups.try_read(2 * watched, total);
        has_prefix = groups.try_read(2 * watched + 1, prefix);
      }
      nearest = __ffs(__ballot_sync(ALL_LANES, has_prefix)) - 1;
      if (__all_sync(ALL_LANES, nearest >= 0 && (has_total || lane_id() >= nearest))) break;
    }
    prefix = from_lane(prefix, nearest);
#pragma unroll 1
    while (nearest-- > 0) prefix = chain(call, prefix, from_lane(total, nearest));
    return prefix;
  }

  // Every thread calls this, with the tile's total. It is a barrier.
  __device__ __forceinline__ Running<Carry> carry(const Value& total) const {
    enum { OWN_GROUP, LAST_GROUP, OLDER_GROUPS, PIECES };
    __shared__ Carry pieces[PIECES], own_group_total;
    if (threadIdx.x == 0) tile_totals.publish(tile, total);
    if (FIRST_POLL_NANOSECONDS && block_count(call) > 500) __nanosleep(FIRST_POLL_NANOSECONDS);
#pragma unroll 1
    for (int piece = threadIdx.x / 32; piece < PIECES && piece <= group; piece += THREADS / 32) {
      if (piece == OLDER_GROUPS) {
        const Carry prefix = prefix_through(group - 2);
        if (lane_id() == 0) pieces[piece] = prefix;
        continue;
      }
      const int earlier = piece == OWN_GROUP ? rank : 32;
      const Value seen = lane_id() < earlier ? tile_totals.read((group - piece) * 32 + lane_id()) : total;
      const Carry prefix = warp_scan(call, widen(call, seen), earlier + 1);
      if (lane_id() == earlier - 1) pieces[piece] = prefix;
      if (piece == OWN_GROUP && rank == 31 && lane_id() == 31) groups.publish(2 * group, own_group_total = prefix);
    }
    __syncthreads();

    Running<Carry> before = group >= 2 ? Running<Carry>{pieces[OLDER_GROUPS], true} : from_seed(call);
    if (group >= 1) before.append(call, pieces[LAST_GROUP]);
    if (rank == 31 && threadIdx.x == 0) {
      Running<Carry> through = before;
      through.append(call, own_group_total);
      groups.publish(2 * group + 1, through.value);
    }
    if (rank > 0) before.append(call, pieces[OWN_GROUP]);
    return before;
  }
};
