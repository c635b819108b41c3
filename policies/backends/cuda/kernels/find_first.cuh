// Blocks sweep the input together, from its start, and stop once they are past a find.
// The first slot holds the size less the earliest position found, so a greater word is a better one.

KERNEL(THREADS) {
  constexpr int ROW = THREADS * VECTOR, TILE = ROWS * ROW;
  const Launch& launch = call.launch;
  for (int64_t start = int64_t(blockIdx.x) * TILE; start < launch.size; start += int64_t(block_count(call)) * TILE) {
    // Used only after this tile's loads, which it then does not delay.
    const uint64_t best = lane_id() == 0 ? peek(launch.slots) : 0;
    int found = TILE;
    if (start + TILE <= launch.size) {
      Inputs inputs[ROWS];
#pragma unroll
      for (int row = 0; row < ROWS; row++) fetch<true>(call, start + row * ROW + threadIdx.x * VECTOR, inputs[row]);
#pragma unroll
      for (int step = 0; step < ROWS * VECTOR; step++) {
        const int row = step / VECTOR, k = step % VECTOR, at = row * ROW + threadIdx.x * VECTOR + k;
        if ((IS_HARMLESS || found == TILE) && load(call, start + at, k, inputs[row]).p0) found = min(found, at);
      }
    } else {
#pragma unroll 1
      for (int at = threadIdx.x; start + at < launch.size && found == TILE; at += THREADS) {
        if (load(call, start + at).p0) found = at;
      }
    }
    const bool has_found = __any_sync(ALL_LANES, found < TILE);
    if (has_found) {
      for (int distance = 16; distance; distance /= 2) found = min(found, __shfl_xor_sync(ALL_LANES, found, distance));
      if (lane_id() == 0) atomicMax(launch.slots, tagged(launch.epoch, launch.size - start - found));
    }
    if (has_found || __any_sync(ALL_LANES, best >= tagged(launch.epoch, launch.size - start))) break;
  }
  __threadfence();
  __syncthreads();
  if (threadIdx.x == 0 && atomicInc(launch.finished(), block_count(call) - 1) == block_count(call) - 1) {
    __threadfence();
    const uint64_t best = peek(launch.slots);
    leave_result<int64_t>(launch, is_current(launch.epoch, best) ? payload_of(best) : 0);
  }
}
