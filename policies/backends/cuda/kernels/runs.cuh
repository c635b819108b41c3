// Runs within a tile. A run's head is its first element. Heads are kept as one bit each, beside the tile, and
// only the totals that threads exchange are Values: pairs of (heads so far, the fold since the last of them).

static_assert(STRETCH <= 64 && VECTOR <= 8, "a stretch's heads are one word, and a vector's one byte");

// Of this thread's stretch.
struct Heads {
  uint64_t bits = 0;

  // Also fills the share. The job says where runs start or, if BY_KEYS, where they may: if the keys differ.
  __device__ __forceinline__ Heads(const Call& call, const Share& share) {
    if (BY_KEYS && share.is_full()) {
      fill_and_compare(call, share);
      return;
    }
    share.fill(call);
    const int64_t start = share.own_start(), stop = start + share.own_count();
    if (start == stop) return;
#pragma unroll 1
    for (int64_t i = first_head(call, start).p0; i < stop; i = next_head(call, i).p0) {
      bits |= uint64_t(!BY_KEYS || i == 0 || differ(call, key_at(call, i - 1), key_at(call, i)).p0) << (i - start);
    }
  }

  __device__ __forceinline__ void fill_and_compare(const Call& call, const Share& share) {
    __shared__ uint8_t of_vectors[WARPS][32 * ROWS];
    uint8_t* marks = of_vectors[threadIdx.x / 32];
    Key of_last_row = key_at(call, max(share.start - 1, 0LL));
    share.fill_by_vectors(call, [&](int at, Inputs& inputs) {
      Key keys[VECTOR];
#pragma unroll
      for (int k = 0; k < VECTOR; k++) keys[k] = key(call, share.start + at * VECTOR + k, k, inputs);
      const Key passed_on = from_lane(keys[VECTOR - 1], (lane_id() + 31) % 32);
      const Key previous = lane_id() ? passed_on : of_last_row;
      of_last_row = passed_on;
      unsigned mark = (at == 0 && share.start == 0) || differ(call, previous, keys[0]).p0;
#pragma unroll
      for (int k = 1; k < VECTOR; k++) mark |= differ(call, keys[k - 1], keys[k]).p0 << k;
      marks[at] = mark;
    });
#pragma unroll
    for (int row = 0; row < ROWS; row++) bits |= uint64_t(marks[lane_id() * ROWS + row]) << row * VECTOR;
  }

  __device__ bool operator[](int at) const { return bits >> at & 1; }
  __device__ int first() const { return bits ? __ffsll(bits) - 1 : STRETCH; }
  __device__ Value with(const Call& call, const Item& last_total) const { return counted(call, __popcll(bits), last_total); }
};
