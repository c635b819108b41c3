// The first few blocks find where each tile of the output starts in the inputs, a thread to a tile, and publish
// that. Each of the others merges one tile. They wait only for earlier blocks, as in look_back.cuh.

constexpr int PLANS_PER_BLOCK = THREADS - 1;

struct Piece {
  int64_t left, right;
  int lefts;  // Negative if the cuts cross.
  int count;
};

// Returns how far the left run is consumed at an output position.
INLINE int64_t cut_at(const Call& call, const Bounds& runs, int64_t position) {
  const int64_t start = runs.p0, middle = runs.p1, end = runs.p2;
  int64_t low = max(start, position - (end - middle)), high = min(position, middle);
  while (low < high) {
    const int64_t trial = (low + high) >> 1;
    const bool is_past = before(call, from_right(call, middle + position - trial - 1), from_left(call, trial)).p0;
    if (is_past) high = trial; else low = trial + 1;
  }
  return low;
}

// A tile ends where the next starts, so a block's last thread only serves its neighbour.
INLINE void plan_tiles(const Call& call, const Slots<Piece>& pieces) {
  __shared__ int64_t cuts[THREADS];
  const int64_t tile = int64_t(blockIdx.x) * PLANS_PER_BLOCK + threadIdx.x, position = tile_start(call, tile, TILE).p0;
  const bool is_real = position < call.launch.size;
  const Bounds runs = bounds(call, position);
  const int64_t left = cuts[threadIdx.x] = is_real ? cut_at(call, runs, position) : 0;
  __syncthreads();
  if (!is_real || threadIdx.x == PLANS_PER_BLOCK) return;
  const int count = clamped(runs.p2 - position, TILE);
  const int64_t lefts = (position + count == runs.p2 ? runs.p1 : cuts[threadIdx.x + 1]) - left;
  pieces.publish(tile, {left, runs.p1 + position - left, lefts < 0 || lefts > count ? -1 : int(lefts), count});
}

template <bool IsFull>
INLINE void merge_piece(const Call& call, const Piece& piece, int64_t position) {
  const int64_t left = piece.left + threadIdx.x, right = piece.right + threadIdx.x - piece.lefts;
  const int lefts = piece.lefts - threadIdx.x;
  fill_tile<IsFull>(piece.count, [&](int row_start) {
    if (HAS_ONE_INPUT) return from_left(call, (row_start < lefts ? left : right) + row_start);
    return row_start < lefts ? from_left(call, left + row_start) : from_right(call, right + row_start);
  });
  if (merge_in_tile<IsFull>(call, 0, piece.lefts, piece.count)) emit_tile<IsFull>(call, position, piece.count);
}

KERNEL(THREADS, BLOCKS_PER_MULTIPROCESSOR) {
  const Slots<Piece> pieces = {call.launch.slots, call.launch.epoch};
  const int planners = (block_count(call) + PLANS_PER_BLOCK) / THREADS;
  if (blockIdx.x < planners) return plan_tiles(call, pieces);
  const int64_t tile = blockIdx.x - planners;
  const Piece piece = pieces.read(tile);
  Piece later;
  if (TILES_AHEAD && threadIdx.x < 32 && blockIdx.x + TILES_AHEAD < block_count(call) && pieces.try_read(tile + TILES_AHEAD, later)) {
    if (later.lefts > 0) prefetch_left(call, later.left, later.lefts);
    if (later.lefts >= 0) prefetch_right(call, later.right - right_shift(call).p0, later.count - later.lefts);
  }
  if (piece.lefts < 0) {
    if (threadIdx.x == 0) refuse(call);
  } else if (UNROLLS && piece.count == TILE) {
    merge_piece<true>(call, piece, tile_start(call, tile, TILE).p0);
  } else {
    merge_piece<false>(call, piece, tile_start(call, tile, TILE).p0);
  }
}
