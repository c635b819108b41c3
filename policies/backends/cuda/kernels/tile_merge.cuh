// Merges sorted runs that are in shared memory. Each thread finds where its ROWS outputs start, by bisecting both
// runs at once, and must end where the next thread starts. If it does not, the order is inconsistent.
//
// Positions are in bytes here, which saves an instruction for each element. Past a run's end a thread may
// load one item, for which the tile has room, but compares it only if that IS_HARMLESS.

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

  // Each step advances one run, so the position in the left one gives that in the right.
  const int sum = (middle + first) * ITEM, left_end = middle * ITEM, right_ends_at = sum - end * ITEM;
  int i = low * ITEM;
  Item left = item_at(i), right = item_at(sum - i), merged[ROWS];
#pragma unroll
  for (int k = 0; k < ROWS; k++) {
    if (k < count) {
      const bool has_left = i < left_end, has_right = i - k * ITEM > right_ends_at;
      const bool is_earlier = (IS_HARMLESS || (has_left && has_right)) && before(call, right, left).p0;
      const bool takes_right = has_right & (!has_left | is_earlier);
      merged[k] = takes_right ? right : left;
      i += takes_right ? 0 : ITEM;
      if (takes_right) right = item_at(sum + (k + 1) * ITEM - i);
      if (!takes_right) left = item_at(i);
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

// A batch's loads are in flight together. All the rows at once would leave no registers for their addresses.
template <bool IsFull, typename Load>
INLINE void fill_tile(int count, Load load_item) {
  constexpr int BATCH = ROWS < 12 ? ROWS : (ROWS + 2) / 3;
#pragma unroll 1
  for (int first = 0; first < ROWS; first += BATCH) {
    auto is_real = [&](int k) {
      return IsFull ? ROWS % BATCH == 0 || first + k < ROWS : (first + k) * THREADS + threadIdx.x < count;
    };
    Item loaded[BATCH];
#pragma unroll
    for (int k = 0; k < BATCH; k++) {
      if (is_real(k)) loaded[k] = load_item((first + k) * THREADS);
    }
#pragma unroll
    for (int k = 0; k < BATCH; k++) {
      if (is_real(k)) shared_tile<Item>()[(first + k) * THREADS + threadIdx.x] = loaded[k];
    }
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
