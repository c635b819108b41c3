// Counts in bins. An element may name several, and -1 names none. If the bins fit in shared memory each block
// counts on its own, and adds its counts to the totals at the end.

KERNEL(THREADS) {
  constexpr int ROW = THREADS * VECTOR, TILE = ROWS * ROW;
  const int64_t size = call.launch.size;
  const int shared_bins = shared_bin_count(call).p0;
  unsigned* counts = shared_tile<unsigned>();
  for (int bin = threadIdx.x; bin < shared_bins; bin += THREADS) counts[bin] = 0;
  __syncthreads();
  auto count = [&](const Bins& bins) {
    const Words<Bins> each(bins);
#pragma unroll
    for (int at = 0; at < each.COUNT; at++) {
      const int bin = each.word[at];
      if (bin >= 0 && shared_bins) atomicAdd(counts + bin, 1);
      if (bin >= 0 && !shared_bins) add(call, bin, 1);
    }
  };
  for (int64_t start = int64_t(blockIdx.x) * TILE; start < size; start += int64_t(block_count(call)) * TILE) {
    if (start + TILE > size) {
#pragma unroll 1
      for (int64_t i = start + threadIdx.x; i < size; i += THREADS) count(load(call, i));
      break;
    }
    const int64_t first = start + threadIdx.x * VECTOR;
    Inputs inputs[ROWS];
#pragma unroll
    for (int row = 0; row < ROWS; row++) fetch<true>(call, first + row * ROW, inputs[row]);
#pragma unroll
    for (int row = 0; row < ROWS; row++) {
#pragma unroll
      for (int k = 0; k < VECTOR; k++) count(load(call, first + row * ROW + k, k, inputs[row]));
    }
  }
  __syncthreads();
  for (int bin = threadIdx.x; bin < shared_bins; bin += THREADS) {
    if (counts[bin]) add(call, bin, counts[bin]);
  }
}
