// A block sorts one tile in shared memory: each thread a few neighbours by insertion, then by merging.
// Only a whole tile is ever written back, so a failure leaves a permutation.

extern "C" __global__ __launch_bounds__(THREADS, BLOCKS_PER_MULTIPROCESSOR) void kernel(const __grid_constant__ Call call) {
  const int64_t position = int64_t(blockIdx.x) * TILE;
  const int count = clamped(call.launch.size - position, TILE), first = threadIdx.x * ROWS;
  Item* tile = shared_tile<Item>();
  fill_tile(tile, count, [&](int at) { return from_left(call, position + at); });
#pragma unroll 1
  for (int next = first + 1; next < min(first + ROWS, count); next++) {
    const Item item = tile[next];
    int at = next;
    for (; at > first && before(call, item, tile[at - 1]).p0; at--) tile[at] = tile[at - 1];
    tile[at] = item;
  }
  __syncthreads();
#pragma unroll 1
  for (int threads = 1; threads * ROWS < count; threads *= 2) {
    const int start = min(int(threadIdx.x & -(2 * threads)) * ROWS, count);
    if (!merge_in_tile(call, tile, start, min(start + threads * ROWS, count), min(start + 2 * threads * ROWS, count))) return;
  }
  emit_tile(call, tile, position, count);
}
