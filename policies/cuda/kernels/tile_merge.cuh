// Merges sorted runs that are in shared memory. Each thread finds where its ROWS outputs start, by bisecting both
// runs at once, and must end where the next thread starts. If it does not, the order is inconsistent.
//
// Positions are in bytes here, which saves an instruction for each element. Past a run's end a thread may
// load one item, for which the tile has room, but it never compares it.

constexpr int TILE = THREADS * ROWS, ITEM = sizeof(Item);

INLINE Item item_at(int byte) { return *(Item*)(shared_tile<char>() + byte); }

// The runs are [start, middle) and [middle, end), and this thread's outputs start within them or past the tile's end.
// Every thread calls this. If the order is inconsistent it returns false, and the tile is spoilt.
template <bool IsFull>
INLINE bool merge_in_tile(const Call& call, int start, int middle, int end) {
  __shared__ int cuts[THREADS];
  Item* tile = shared_tile<Item>();
  const int first = IsFull ? threadIdx.x * ROWS : min(int(threadIdx.x) * ROWS, end);
  const int count = IsFull ? ROWS : min(ROWS, end - first);
  int low = max(start, first - (end - middle)), high = min(first, middle);
  while (low < high) {
    const int trial = (low + high) >> 1;
    if (before(call, tile[middle + first - 1 - trial], tile[trial]).p0) high = trial; else low = trial + 1;
  }
  cuts[threadIdx.x] = low;

  const int left_end = middle * ITEM, right_end = end * ITEM;
  int i = low * ITEM, j = (middle + first - low) * ITEM;
  Item left = item_at(i), right = item_at(j), merged[ROWS];
#pragma unroll
  for (int k = 0; k < ROWS; k++) {
    if (k < count) {
      const bool takes_right = j < right_end && (i >= left_end || before(call, right, left).p0);
      merged[k] = takes_right ? right : left;
      if (takes_right) right = item_at(j += ITEM);
      if (!takes_right) left = item_at(i += ITEM);
    }
  }
  __syncthreads();
#pragma unroll
  for (int k = 0; k < ROWS; k++) {
    if (k < count) tile[first + k] = merged[k];
  }
  const bool has_strayed = count && i != (first + count == end ? middle : cuts[threadIdx.x + 1]) * ITEM;
  if (!__syncthreads_or(has_strayed)) return true;
  if (threadIdx.x == 0) refuse(call);
  return false;
}

// Loads are all issued before the first is stored, so that they are in flight together.
template <bool IsFull, typename Load>
INLINE void fill_tile(int count, Load load_item) {
  Item loaded[ROWS];
#pragma unroll
  for (int k = 0; k < ROWS; k++) {
    if (IsFull || k * THREADS + threadIdx.x < count) loaded[k] = load_item(k * THREADS);
  }
#pragma unroll
  for (int k = 0; k < ROWS; k++) {
    if (IsFull || k * THREADS + threadIdx.x < count) shared_tile<Item>()[k * THREADS + threadIdx.x] = loaded[k];
  }
  __syncthreads();
}

template <bool IsFull>
INLINE void emit_tile(const Call& call, int64_t position, int count) {
#pragma unroll IsFull ? UNROLLED(ROWS) : 1
  for (int k = 0; k < ROWS; k++) {
    const int at = k * THREADS + threadIdx.x;
    if (IsFull || at < count) emit(call, position + threadIdx.x + k * THREADS, shared_tile<Item>()[at]);
  }
}
