// A block sorts one tile in shared memory: each thread a few neighbours in registers, then all by merging.
// Only a whole tile is ever written back, so a failure leaves a permutation.

// By swapping neighbours, at even and odd positions in turn, which keeps equal items in order.
template <bool IsFull>
INLINE void sort_own(const Call& call, int count) {
  Item* own = shared_tile<Item>() + threadIdx.x * ROWS;
  Item items[ROWS];
#pragma unroll
  for (int k = 0; k < ROWS; k++) {
    if (IsFull || k < count) items[k] = own[k];
  }
#pragma unroll 1
  for (int round = 0; round < ROWS; round += 2) {
#pragma unroll
    for (int parity = 0; parity < 2; parity++) {
#pragma unroll
      for (int k = parity; k + 1 < ROWS; k += 2) {
        const Item left = items[k], right = items[k + 1];
        const bool swaps = (IsFull || k + 1 < count) && before(call, right, left).p0;
        items[k] = swaps ? right : left, items[k + 1] = swaps ? left : right;
      }
    }
  }
#pragma unroll
  for (int k = 0; k < ROWS; k++) {
    if (IsFull || k < count) own[k] = items[k];
  }
  __syncthreads();
}

template <bool IsFull>
INLINE void sort_tile(const Call& call, int64_t position, int count) {
  fill_tile<IsFull>(count, [&](int row_start) { return from_left(call, position + threadIdx.x + row_start); });
  sort_own<IsFull>(call, count - int(threadIdx.x) * ROWS);
#pragma unroll 1
  for (int threads = 1; threads * ROWS < count; threads *= 2) {
    const int start = min(int(threadIdx.x & -(2 * threads)) * ROWS, count), width = threads * ROWS;
    if (!merge_in_tile<IsFull>(call, start, min(start + width, count), min(start + 2 * width, count))) return;
  }
  emit_tile<IsFull>(call, position, count);
}

INLINE void sort_from(const Call& call, int64_t position, int count) {
  if (UNROLLS && count == TILE) {
    sort_tile<true>(call, position, TILE);
  } else {
    sort_tile<false>(call, position, count);
  }
}
