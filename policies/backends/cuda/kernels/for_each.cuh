// A block maps ROWS rows of THREADS vectors. All its loads are issued before the first is needed.

KERNEL(THREADS) {
  constexpr int ROW = THREADS * VECTOR, TILE = ROWS * ROW;
  const int64_t size = call.launch.size;
  for (int64_t start = int64_t(blockIdx.x) * TILE; start < size; start += int64_t(block_count(call)) * TILE) {
    if (start + TILE > size) {
#pragma unroll 1
      for (int64_t i = start + threadIdx.x; i < size; i += THREADS) run(call, i);
      return;
    }
    const int64_t first = start + threadIdx.x * VECTOR;
    Inputs inputs[ROWS];
#pragma unroll
    for (int row = 0; row < ROWS; row++) fetch<true>(call, first + row * ROW, inputs[row]);
#pragma unroll
    for (int row = 0; row < ROWS; row++) {
      Outputs outputs = {};
#pragma unroll
      for (int k = 0; k < VECTOR; k++) run(call, first + row * ROW + k, k, inputs[row], outputs);
      put(call, first + row * ROW, outputs);
    }
  }
}
