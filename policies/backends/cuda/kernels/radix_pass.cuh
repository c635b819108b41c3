// One sweep of a stable radix sort: reads each element once, and writes it to its place by one 8-bit digit.
//
// A block counts its tile's digits and publishes the counts; orders the tile by digit in shared memory; learns,
// a thread to a digit, how many of each the earlier tiles have; and writes each digit's elements side by side.
//
// Invariant: a tile's slot for a digit holds its own count, and later, marked as such, the position after its last
// element with that digit. Progress is as in look_back.cuh.

constexpr int DIGITS = 256, WARPS = THREADS / 32, WARP_SHARE = 32 * ROWS, TILE = WARPS * WARP_SHARE;
constexpr uint64_t IS_POSITION = 1ULL << (PAYLOAD_BITS - 1);
static_assert(THREADS >= DIGITS, "each digit needs a thread");

// A large launch whose size is late may have nothing to do, and then a block for each tile would take long to start.
// So it has few blocks, which claim the tiles in order.
constexpr bool CLAIMS_TILES = IS_SIZE_LATE && MAY_CLAIM_TILES;

// Every thread calls this, and the first DIGITS get the sum of the counts of those before them.
template <typename T>
INLINE T sum_before(T count) {
  __shared__ T warp_sums[DIGITS / 32];
  T through = count;
#pragma unroll
  for (int distance = 1; distance < 32; distance *= 2) {
    const T earlier = __shfl_up_sync(ALL_LANES, through, distance);
    if (lane_id() >= distance) through += earlier;
  }
  if (lane_id() == 31 && threadIdx.x < DIGITS) warp_sums[threadIdx.x / 32] = through;
  __syncthreads();
#pragma unroll
  for (int warp = 0; warp < DIGITS / 32; warp++) through += warp < threadIdx.x / 32 ? warp_sums[warp] : 0;
  return through - count;
}

// By a ballot for each bit, which is faster than the instruction that does the same.
INLINE unsigned lanes_with(int digit, unsigned candidates) {
#pragma unroll
  for (int bit = 1; bit < DIGITS; bit *= 2) {
    asm("{ .reg .pred is_set; .reg .b32 same;\n"
        "  and.b32 same, %1, %2;  setp.ne.u32 is_set, same, 0;\n"
        "  vote.ballot.sync.b32 same, is_set, 0xffffffff;  @!is_set not.b32 same, same;\n"
        "  and.b32 %0, %0, same; }"
        : "+r"(candidates) : "r"(digit), "r"(bit) : "memory");
  }
  return candidates;
}

INLINE int64_t position_after_earlier_tiles(const Launch& launch, unsigned own_tile, int digit) {
  constexpr int AT_ONCE = 4;
  int64_t position = 0;
  for (int64_t tile = int64_t(own_tile) - 1;; tile -= AT_ONCE) {
    uint64_t words[AT_ONCE];
#pragma unroll
    for (int back = 0; back < AT_ONCE; back++) words[back] = peek(launch.slots + max(tile - back, 0LL) * DIGITS + digit);
#pragma unroll
    for (int back = 0; back < AT_ONCE; back++) {
      while (!is_current(launch.epoch, words[back])) words[back] = peek(launch.slots + (tile - back) * DIGITS + digit);
      position += words[back] & (IS_POSITION - 1);
      if (words[back] & IS_POSITION) return position;
    }
  }
}

template <bool IsFull>
INLINE void sweep_tile(const Call& call, unsigned number, int count, unsigned (*counters)[DIGITS], int64_t* shifts) {
  const Launch& launch = call.launch;
  unsigned thread = threadIdx.x;
  // Or all that depends on it would be worked out before the first tile, and take registers throughout.
  if (CLAIMS_TILES) asm volatile("mov.u32 %0, %%tid.x;" : "=r"(thread));
  const int lane = thread % 32;
  const int warp = thread / 32, first = warp * WARP_SHARE + lane, digit = thread;
  auto is_real = [&](int row) { return IsFull || first + row * 32 < count; };
  Item items[ROWS];
#pragma unroll
  for (int row = 0; row < ROWS; row++) {
    if (is_real(row)) items[row] = element_at(call, int64_t(number) * TILE + first + row * 32);
  }
  prefetch_ahead(call, int64_t(number) * TILE + warp * WARP_SHARE, WARP_SHARE, TILE);
  for (int each = lane; each < DIGITS; each += 32) counters[warp][each] = 0;
  __syncwarp();
#pragma unroll
  for (int row = 0; row < ROWS; row++) {
    if (is_real(row)) atomicAdd(&counters[warp][digit_of(call, items[row]).p0], 1);
  }
  __syncthreads();

  uint64_t* slot = launch.slots + int64_t(number) * DIGITS + digit;
  int total = 0;
  if (digit < DIGITS) {
#pragma unroll
    for (int each = 0; each < WARPS; each++) total += counters[each][digit];
    if (number > 0) post(slot, tagged(launch.epoch, total));
  }
  const int start_in_tile = sum_before(total);
  int64_t position = number == 0 ? sum_before(digit < DIGITS ? count_of(call, digit).p0 : 0LL) : 0;
  if (digit < DIGITS) {
    int next = start_in_tile;
#pragma unroll
    for (int each = 0; each < WARPS; each++) {
      const int own = counters[each][digit];
      counters[each][digit] = next;
      next += own;
    }
  }
  __syncthreads();

  Item* tile = shared_tile<Item>();
#pragma unroll
  for (int row = 0; row < ROWS; row++) {
    const int own = is_real(row) ? digit_of(call, items[row]).p0 : 0;
    const unsigned peers = lanes_with(own, IsFull ? ALL_LANES : __ballot_sync(ALL_LANES, is_real(row)));
    const int leader = 31 - __clz(peers), rank = __popc(peers & earlier_lanes());
    const int base = __shfl_sync(ALL_LANES, lane == leader ? atomicAdd(&counters[warp][own], rank + 1) : 0, leader);
    // The bound matters only if a key changes between two looks at it.
    if (is_real(row)) tile[min(base + rank, TILE - 1)] = items[row];
  }
  if (digit < DIGITS) {
    if (number > 0) position = position_after_earlier_tiles(launch, number, digit);
    post(slot, tagged(launch.epoch, IS_POSITION | (position + total)));
    shifts[digit] = position - start_in_tile;
  }
  __syncthreads();

#pragma unroll
  for (int row = 0; row < ROWS; row++) {
    const int at = row * THREADS + thread;
    if (IsFull || at < count) {
      const Item item = tile[at];
      const uint64_t target = shifts[digit_of(call, item).p0] + at;
      if (target < uint64_t(launch.size)) emit(call, target, item);
    }
  }
}

INLINE unsigned claim_tile(const Call& call) {
  __shared__ unsigned claimed;
  // Each block's last claim is in vain, and the very last puts the counter back to 0.
  if (threadIdx.x == 0) claimed = atomicInc(call.launch.finished(), divide_up(call.launch.size, TILE) + block_count(call) - 1);
  __syncthreads();
  return claimed;
}

KERNEL(THREADS, BLOCKS_PER_MULTIPROCESSOR) {
  __shared__ unsigned counters[WARPS][DIGITS];
  __shared__ int64_t shifts[DIGITS];
  do {
    const unsigned number = CLAIMS_TILES ? claim_tile(call) : blockIdx.x;
    const int count = clamped(call.launch.size - int64_t(number) * TILE, TILE);
    if (CLAIMS_TILES && count == 0) return;
    if (count == TILE) {
      sweep_tile<true>(call, number, count, counters, shifts);
    } else {
      sweep_tile<false>(call, number, count, counters, shifts);
    }
  } while (CLAIMS_TILES);
}
