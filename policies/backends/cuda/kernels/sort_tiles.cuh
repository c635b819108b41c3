// Each block sorts one tile of the input.

KERNEL(THREADS, BLOCKS_PER_MULTIPROCESSOR) {
  const int64_t position = int64_t(blockIdx.x) * TILE;
  sort_from(call, position, clamped(call.launch.size - position, TILE));
}
