// Sorts within rows. A long row is cut into tiles, which are left to be merged. Short rows share a tile, where each is
// padded to a whole number of threads, so that no thread has elements of two.

INLINE void sort_short_rows(const Call& call, int length) {
  const int sharers = (length + ROWS - 1) / ROWS, most = THREADS / sharers * length, padding = sharers * ROWS - length;
  const int64_t position = int64_t(blockIdx.x) * most;
  const int count = clamped(call.launch.size - position, most);
  const unsigned reciprocal = ~0u / length + 1;  // Exact for any position in a tile.
  auto in_tile = [&](int at) { return shared_tile<Item>() + at + __umulhi(at, reciprocal) * padding; };
  constexpr int BATCH = UNROLLED(ROWS < 12 ? ROWS : 9);
#pragma unroll 1
  for (int first = threadIdx.x; first < count; first += BATCH * THREADS) {
    Item loaded[BATCH];
#pragma unroll
    for (int k = 0; k < BATCH; k++) {
      if (first + k * THREADS < count) loaded[k] = from_left(call, position + first + k * THREADS);
    }
#pragma unroll
    for (int k = 0; k < BATCH; k++) {
      if (first + k * THREADS < count) *in_tile(first + k * THREADS) = loaded[k];
    }
  }
  __syncthreads();

  const int row = threadIdx.x / sharers, rank = threadIdx.x % sharers;
  const int own = row * length < count ? length : 0, base = own ? row * sharers * ROWS : 0;
  sort_own<false>(call, own - rank * ROWS);
#pragma unroll 1
  for (int threads = 1; threads < sharers; threads *= 2) {
    const int start = min((rank & -(2 * threads)) * ROWS, own), width = threads * ROWS;
    const int middle = min(start + width, own), end = min(start + 2 * width, own);
    if (!merge_in_tile<false>(call, base + start, base + middle, base + end)) return;
  }
#pragma unroll UNROLLED(4)
  for (int at = threadIdx.x; at < count; at += THREADS) emit(call, position + at, *in_tile(at));
}

KERNEL(THREADS, BLOCKS_PER_MULTIPROCESSOR) {
  const int64_t length = length_of_rows(call).p0;
  if constexpr (ARE_SHORT) {
    sort_short_rows(call, length);
  } else {
    const unsigned tiles = divide_up(length, TILE);
    const int64_t within = int64_t(blockIdx.x % tiles) * TILE;
    sort_from(call, blockIdx.x / tiles * length + within, clamped(length - within, TILE));
  }
}
