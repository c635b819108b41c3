// A sweep along the rows of a grid. A group of neighbouring lanes takes one chunk, in batches of STEPS vectors each.
//
// Vectors lie on multiples of VECTOR, so unless the chunks ARE_ALIGNED a chunk's first and last may reach outside it.
// Those elements are fetched with the rest, but no function sees them. The lanes that have an element are always the
// first of their group. All of a warp's groups go through the same number of batches, since they shuffle together.

constexpr int STEPS = UNROLLED(DEPTH);
typedef Pack<Value, VECTOR> Values;

struct Group {
  int lane_bits, lanes, rank;
  int64_t task, start, stop, aligned, reach;  // A group past the grid's end has `stop` at `aligned`.
  Running<Carry> before;

  __device__ __forceinline__ explicit Group(const Call& call) {
    const Extents grid = extents(call);
    const int64_t length = grid.p0, longest = grid.p2, chunks = grid.p3;
    lane_bits = grid.p4, lanes = 1 << lane_bits, rank = threadIdx.x & (lanes - 1);
    task = (int64_t(blockIdx.x) * THREADS + threadIdx.x) >> lane_bits;
    const int64_t row = chunks == 1 ? task : task / chunks, chunk = task - row * chunks;
    start = row * length + chunk * longest;
    aligned = ARE_ALIGNED ? start : start & -VECTOR;
    stop = start < call.launch.size ? min(start + longest, row * length + length) : aligned;
    reach = longest + (ARE_ALIGNED ? 0 : VECTOR - 1);
    if (stop > aligned && has_start(call, chunk).p0) before = {start_of(call, row, chunk, 0), true};
  }

  __device__ int batch() const { return STEPS * VECTOR << lane_bits; }

  // Of the first `count` lanes.
  template <typename T>
  __device__ __forceinline__ T scan(const Call& call, T value, int count) const {
#pragma unroll UNROLLED(5)
    for (int distance = 1; distance < 32; distance *= 2) {
      if (distance >= lanes) break;
      const T earlier = from_below(value, distance);
      if (rank >= distance && rank < count) value = fold(call, earlier, value);
    }
    return value;
  }

  template <typename T>
  __device__ __forceinline__ T last_of(const T& value, int count) const {
    return from_lane(value, lane_id() - rank + max(count - 1, 0));
  }

  __device__ __forceinline__ void finish(const Call& call, const Carry& total) const {
    if (rank == 0 && stop > aligned) emit(call, task, total);
  }
};

// One lane's vectors of a batch. Offsets count from the batch's start.
template <bool TakesTurns, bool IsFull = false>
struct Batch {
  int64_t start;
  int low, high, own, stride;
  Values values[STEPS];
  Guide guides[STEPS][VECTOR];

  __device__ __forceinline__ Batch(const Call& call, const Group& group, int64_t done) : start(group.aligned + done) {
    low = ARE_ALIGNED || done ? 0 : group.start - group.aligned, high = clamped(group.stop - start, group.batch());
    own = group.rank * VECTOR * (TakesTurns ? 1 : STEPS), stride = VECTOR << (TakesTurns ? group.lane_bits : 0);
    Inputs inputs[STEPS];
#pragma unroll
    for (int step = 0; step < STEPS; step++) {
      if (!IsFull && offset(step) >= high) continue;
      const int64_t at = start + offset(step);
      if (IsFull || ARE_ALIGNED || at + VECTOR <= call.launch.size) {
        fetch<TakesTurns>(call, at, inputs[step]);
      } else {
        fetch_part(call, at, call.launch.size - at, inputs[step]);
      }
    }
#pragma unroll
    for (int step = 0; step < STEPS; step++) {
#pragma unroll
      for (int k = 0; k < VECTOR; k++) {
        if (!has(step, k)) continue;
        values[step].item[k] = load(call, start + offset(step) + k, k, inputs[step]);
        guides[step][k] = guide(call, start + offset(step) + k, k, inputs[step]);
      }
    }
  }

  __device__ int offset(int step) const { return own + step * stride; }
  __device__ bool has(int step, int k) const {
    return IsFull || (ARE_ALIGNED ? offset(step) < high : offset(step) + k < high && (step || own + k >= low));
  }
  // Whether an element that it has is the lane's first of this step.
  __device__ bool opens(int step, int k) const { return k == 0 || (!IsFull && !ARE_ALIGNED && !step && own + k == low); }
};
