// Sorts a few thousand elements in one launch that keeps every multiprocessor busy, by counting for each element the
// keys that come before its own. A block takes a group of 32 elements, one to a lane, and its warps share out the keys.
// So the launch has WARPS items for each element.

constexpr int WARPS = THREADS / 32;
typedef decltype(Key().p0) Bits;

template <bool CountsEqual>
INLINE int count_ahead(const Bits* group, Bits own) {
  typedef Pack<Bits, 16 / sizeof(Bits)> Several;
  int count = 0;
#pragma unroll
  for (int at = 0; at < 32 * sizeof(Bits) / 16; at++) {
    const Several keys = ((const Several*)group)[at];
#pragma unroll
    for (const Bits key : keys.item) count += CountsEqual ? key <= own : key < own;
  }
  return count;
}

KERNEL(THREADS) {
  __shared__ int ranks[32];
  Bits* keys = shared_tile<Bits>();
  const int size = call.launch.size / WARPS, groups = divide_up(size, 32), position = blockIdx.x * 32 + lane_id();
#pragma unroll 8
  for (int at = threadIdx.x; at < groups * 32; at += THREADS) {
    keys[at] = at < size ? key_of(call, element_at(call, at)).p0 : ~Bits(0);
  }
  if (threadIdx.x < 32) ranks[threadIdx.x] = 0;
  __syncthreads();

  const Bits own = keys[position];
  int rank = 0, group = threadIdx.x / 32;
  for (; group < blockIdx.x; group += WARPS) rank += count_ahead<true>(keys + group * 32, own);
  if (group == blockIdx.x) {
    rank += count_ahead<false>(keys + group * 32, own) + __popc(__match_any_sync(ALL_LANES, own) & earlier_lanes());
    group += WARPS;
  }
  for (; group < groups; group += WARPS) rank += count_ahead<false>(keys + group * 32, own);
  atomicAdd(&ranks[lane_id()], rank);
  __syncthreads();
  if (threadIdx.x < 32 && position < size) emit(call, ranks[threadIdx.x], element_at(call, position));
}
