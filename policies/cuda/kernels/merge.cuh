// A block makes one tile of the output: two warps find where it starts and ends in the inputs, and it merges that.

// Returns how far the left run is consumed at an output position, trying 32 places at a time.
INLINE int64_t cut_at(const Call& call, const Bounds& runs, int64_t position) {
  const int64_t start = runs.p0, middle = runs.p1, end = runs.p2;
  int64_t low = max(start, position - (end - middle)), high = min(position, middle);
  while (low < high) {
    const int64_t step = divide_up(high - low, 32), trial = low + (lane_id() + 1) * step - 1;
    const bool is_past = trial >= high || before(call, from_right(call, middle + position - trial - 1), from_left(call, trial)).p0;
    const int passed = __clz(__brev(__ballot_sync(ALL_LANES, is_past)));
    high = min(high, low + (passed + 1) * step - 1);
    low += passed * step;
  }
  return low;
}

extern "C" __global__ __launch_bounds__(THREADS, BLOCKS_PER_MULTIPROCESSOR) void kernel(const __grid_constant__ Call call) {
  __shared__ int64_t ends[2];
  const int64_t position = int64_t(blockIdx.x) * TILE;
  const Bounds runs = bounds(call, position);
  const int count = clamped(runs.p2 - position, TILE);
  for (int side = threadIdx.x / 32; side < 2; side += THREADS / 32) {
    const int64_t cut = cut_at(call, runs, position + side * count);
    if (lane_id() == 0) ends[side] = cut;
  }
  __syncthreads();
  const int64_t left = ends[0], right = runs.p1 + position - left, lefts = ends[1] - left;
  if (lefts < 0 || lefts > count) {
    if (threadIdx.x == 0) refuse(call);
    return;
  }
  Item* tile = shared_tile<Item>();
  fill_tile(tile, count, [&](int at) { return at < lefts ? from_left(call, left + at) : from_right(call, right + at - lefts); });
  if (merge_in_tile(call, tile, 0, lefts, count)) emit_tile(call, tile, position, count);
}
