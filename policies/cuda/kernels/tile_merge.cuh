// Merges sorted runs that are in shared memory. Each thread finds where its ROWS outputs start, by bisecting both
// runs at once, and must end where the next thread starts. If it does not, the order is inconsistent.

constexpr int TILE = THREADS * ROWS;

// The runs are [start, middle) and [middle, end), and this thread's outputs start within them or past the tile's end.
// Every thread calls this. It returns false, leaving the tile as it was, if the order is inconsistent.
INLINE bool merge_in_tile(const Call& call, Item* tile, int start, int middle, int end) {
  __shared__ int cuts[THREADS];
  const int first = min(int(threadIdx.x) * ROWS, end), last = min(first + ROWS, end);
  int low = max(start, first - (end - middle)), high = min(first, middle);
  while (low < high) {
    const int trial = (low + high) / 2;
    if (before(call, tile[middle + first - trial - 1], tile[trial]).p0) high = trial; else low = trial + 1;
  }
  cuts[threadIdx.x] = low;

  int i = low, j = middle + first - low;
  Item left = tile[min(i, TILE - 1)], right = tile[min(j, TILE - 1)], merged[ROWS];
#pragma unroll
  for (int k = 0; k < ROWS; k++) {
    if (first + k < last) {
      const bool takes_right = i == middle || (j < end && before(call, right, left).p0);
      merged[k] = takes_right ? right : left;
      i += !takes_right, j += takes_right;
      const Item next = tile[min(takes_right ? j : i, TILE - 1)];
      left = takes_right ? left : next, right = takes_right ? next : right;
    }
  }
  __syncthreads();
  if (__syncthreads_or(first < last && i != (last == end ? middle : cuts[threadIdx.x + 1]))) {
    if (threadIdx.x == 0) refuse(call);
    return false;
  }
#pragma unroll
  for (int k = 0; k < ROWS; k++) {
    if (first + k < last) tile[first + k] = merged[k];
  }
  __syncthreads();
  return true;
}

// Loads are all issued before the first is stored, so that they are in flight together.
template <typename Load>
INLINE void fill_tile(Item* tile, int count, Load load_item) {
  Item loaded[ROWS];
#pragma unroll
  for (int k = 0; k < ROWS; k++) {
    if (k * THREADS + threadIdx.x < count) loaded[k] = load_item(k * THREADS + threadIdx.x);
  }
#pragma unroll
  for (int k = 0; k < ROWS; k++) {
    if (k * THREADS + threadIdx.x < count) tile[k * THREADS + threadIdx.x] = loaded[k];
  }
  __syncthreads();
}

INLINE void emit_tile(const Call& call, const Item* tile, int64_t position, int count) {
#pragma unroll 4
  for (int at = threadIdx.x; at < count; at += THREADS) emit(call, position + at, tile[at]);
}
