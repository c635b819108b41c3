// Folds values by index. Each warp takes a chunk of indexed.py, and has a table of its own in shared memory.
//
// A warp reads 32 neighbours at once. Those with one index are folded among themselves first, in the order of their
// lanes, and the last of them adds the result to the table. So timing has no say in any total.
// Where the operator commutes and the indices are few, each lane has a copy of every cell instead.

constexpr int WARPS = THREADS / 32, CELLS = 1 << CELL_BITS, COPIES = HAS_COPIES ? 32 : 1;

struct Table {
  union Cell {
    Carry total;
    unsigned lanes;  // Those that want it, while they have its total in their registers.
  } cells[CELLS];
  bool seen[HAS_OPENING ? sizeof(Cell) : CELLS];

  __device__ __forceinline__ void clear(const Call& call, int width) {
    for (int cell = lane_id(); cell < width * COPIES; cell += 32) {
      if (HAS_OPENING) cells[cell].total = seed(call);
      if (!HAS_OPENING) seen[cell] = false;
    }
    __syncwarp();
  }

  __device__ __forceinline__ Running<Carry> get(int cell) const { return {cells[cell].total, HAS_OPENING || seen[cell]}; }

  __device__ __forceinline__ void append(const Call& call, int cell, Running<Carry> total, const Value& value) {
    total.append(call, widen(call, value));
    cells[cell].total = total.value;
    if (!HAS_OPENING) seen[cell] = true;
  }

  __device__ __forceinline__ void append_with_peers(const Call& call, int cell, Value value, bool is_real) {
    const Running<Carry> before = get(cell);
    __syncwarp();
    cells[cell].lanes = 0;
    __syncwarp();
    if (is_real) atomicOr(&cells[cell].lanes, 1u << lane_id());
    __syncwarp();
    const unsigned peers = is_real ? cells[cell].lanes : 0;
    __syncwarp();
    int nearest = 31 - __clz(peers & earlier_lanes());
    while (__any_sync(ALL_LANES, nearest >= 0)) {  // Each round doubles the peers that a lane has folded.
      const Value earlier = from_lane(value, nearest);
      const int further = __shfl_sync(ALL_LANES, nearest, nearest);
      if (nearest >= 0) value = combine(call, earlier, value), nearest = further;
    }
    if (peers >> lane_id() == 1) append(call, cell, before, value);
    __syncwarp();
  }

  // A lane that is past the end looks at the first one's element.
  template <int Rows>
  __device__ __forceinline__ void add_rows(const Call& call, int64_t start, bool is_real) {
    Indexed entries[Rows];
    int failed = 0;
#pragma unroll
    for (int row = 0; row < Rows; row++) entries[row] = load(call, start + row * 32 + (is_real ? lane_id() : 0), failed);
    if (failed) report(call.launch, failed);
#pragma unroll
    for (int row = 0; row < Rows; row++) {
      const int cell = (int(entries[row].p0) * COPIES + lane_id() % COPIES) & (CELLS - 1);
      if (HAS_COPIES && is_real) append(call, cell, get(cell), item_of(call, entries[row]));
      if (!HAS_COPIES) append_with_peers(call, cell, item_of(call, entries[row]), is_real);
    }
  }

  __device__ __forceinline__ void flush(const Call& call, int64_t first, int width) const {
    __syncwarp();
    for (int cell = lane_id(); cell < width; cell += 32) {
      Running<Carry> total;
#pragma unroll UNROLLED(4)
      for (int copy = 0; copy < COPIES; copy++) {
        const int at = cell * COPIES + (cell + copy) % COPIES;  // Lanes start in different banks.
        if (HAS_OPENING || seen[at]) total.append(call, cells[at].total);
      }
      emit(call, first + cell, total.started, total.value);
    }
    __syncwarp();
  }
};

KERNEL(THREADS, BLOCKS_PER_MULTIPROCESSOR) {
  Table& table = shared_tile<Table>()[threadIdx.x / 32];
  const int64_t chunk = blockIdx.x * WARPS + threadIdx.x / 32;
  const Extent extent = extent_of(call, chunk);
  for (int64_t start = extent.p0; start < extent.p1;) {
    const Row row = row_for(call, chunk, load(call, start).p0);  // Its first cell, its width, and its bucket's end.
    const int64_t stop = max(start + 1, min(extent.p1, row.p2));
    table.clear(call, row.p1);
#pragma unroll 1
    for (; start + 32 * ROWS <= stop; start += 32 * ROWS) {
      const int64_t later = start + TILES_AHEAD * 32 * ROWS;
      if (TILES_AHEAD && later + 32 * ROWS <= extent.p1) prefetch_source(call, later, 32 * ROWS);
      table.add_rows<ROWS>(call, start, true);
    }
#pragma unroll 1
    for (; start < stop; start += 32) table.add_rows<1>(call, start, start + lane_id() < stop);
    table.flush(call, row.p0, row.p1);
    start = stop;
  }
}
