// Each warp folds whole rows, so no block waits for another. It suits many rows that are not very short.

KERNEL(THREADS) {
  const int64_t length = length_of_rows(call).p0;
  for (int64_t row = blockIdx.x * WARPS + threadIdx.x / 32; row * length < call.launch.size; row += block_count(call) * WARPS) {
    const int64_t start = row * length, stop = start + length, aligned = min(divide_up(start, VECTOR) * VECTOR, stop);
    Running<Carry> total = from_seed(call);
    append_singly(call, total, start, aligned);
    append_stretch(call, total, aligned, stop);
    if (lane_id() == 0) emit(call, row, narrow(call, total.value));
  }
}
