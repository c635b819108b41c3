// Each warp folds one stretch of the input; each block folds its warps; and whichever block
// finishes last folds the blocks. The grouping depends on the size and the grid alone, so the bits do too.

// Every thread calls this; the first gets the fold of `before` and the first `count` warps' totals.
INLINE Carry fold_warps(const Call& call, Running<Carry> before, const Carry& total, int count) {
  __shared__ Carry totals[WARPS];
  if (lane_id() == 0) totals[threadIdx.x / 32] = total;
  __syncthreads();
#pragma unroll 1
  for (int warp = 0; warp < count && threadIdx.x == 0; warp++) before.append(call, totals[warp]);
  return before.value;
}

KERNEL(THREADS, UNROLLED(BLOCKS_PER_MULTIPROCESSOR)) {
  const Launch& launch = call.launch;
  const int64_t stretch = divide_up(launch.size, int64_t(block_count(call)) * WARPS * BATCH) * BATCH;
  const int blocks = divide_up(launch.size, stretch * WARPS);
  if (blockIdx.x >= blocks) return;
  const int64_t block_start = blockIdx.x * stretch * WARPS, start = block_start + threadIdx.x / 32 * stretch;
  const int warps = min(divide_up(launch.size - block_start, stretch), int64_t(WARPS));
  Running<Carry> own;
  append_stretch(call, own, start, min(start + stretch, launch.size));
  Carry total = fold_warps(call, blockIdx.x == 0 ? from_seed(call) : Running<Carry>{}, own.value, warps);

  if (blocks > 1) {
    const Slots<Carry> totals = {launch.slots, launch.epoch};
    bool is_last = false;
    if (threadIdx.x == 0) {
      totals.publish(blockIdx.x, total);
      is_last = atomicInc(launch.finished(), blocks - 1) == blocks - 1;
    }
    if (!__syncthreads_or(is_last)) return;
    const int each = divide_up(blocks, THREADS), threads = divide_up(blocks, each);
    Running<Carry> share;
#pragma unroll 1
    for (int block = threadIdx.x * each; block < min(blocks, (threadIdx.x + 1) * each); block++) {
      share.append(call, totals.read(block));
    }
    const int lanes = max(1, min(threads - int(threadIdx.x / 32 * 32), 32));
    total = fold_warps(call, {}, warp_total(call, share.value, lanes), divide_up(threads, 32));
  }
  if (threadIdx.x == 0) leave_result<Carry>(launch, total);
}
