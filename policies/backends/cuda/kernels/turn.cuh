// A block loads a square tile with its lanes along one axis, and stores it with its lanes along the other.
// The rows in shared memory are one item longer than the tile's, so that a column is spread over the banks.

KERNEL(THREADS) {
  constexpr int STEP = THREADS / SIDE, COUNT = SIDE / STEP;
  __shared__ Item tile[SIDE][SIDE + 1];
  const Corner corner = corner_of(call, blockIdx.x);
  const Extents extents = extents_of(call, corner);
  const int along_inputs = extents.p0, along_output = extents.p1;
  const int lane = threadIdx.x % SIDE, first = threadIdx.x / SIDE;
  if (lane < along_inputs) {
    // Every load is issued before the first is needed.
    Item items[COUNT];
#pragma unroll UNROLLED(COUNT)
    for (int k = 0; k < COUNT; k++) {
      if (first + k * STEP < along_output) items[k] = take(call, corner, lane, first + k * STEP);
    }
#pragma unroll UNROLLED(COUNT)
    for (int k = 0; k < COUNT; k++) tile[first + k * STEP][lane] = items[k];
  }
  __syncthreads();
  if (lane >= along_output) return;
#pragma unroll UNROLLED(COUNT)
  for (int k = 0; k < COUNT; k++) {
    if (first + k * STEP < along_inputs) give(call, corner, first + k * STEP, lane, tile[lane][first + k * STEP]);
  }
}
