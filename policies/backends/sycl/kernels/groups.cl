// Reduce and scan by work-groups. A group takes one chunk of the input, a tile at a time.
//
// Progress: no group waits for another. One launch folds each chunk into `totals`. In the next, a group folds the
// totals before its chunk, and carries on through the chunk.
//
// Memory: neighbouring lanes load and store neighbouring elements. In between, the tile is in local memory, where
// each lane works on RUN neighbours. RUN is odd, so the lanes fall on different banks.
//
// Order: the earlier operand is on the left, unless the operator commutes. A lane with no element does nothing, so
// there is no padding. The grouping depends only on the size and the lanes, and so do the bits.
//
// Accuracy: a tile is folded as a tree of Values, and tiles are chained in a Carry.
//
// Failure: every lane must reach every barrier, so one that fails sets `failure` and goes on. The job's functions
// then do nothing, and those that could be given the missing value run only after a barrier.

typedef struct {
  Value tile[MOST_LANES * RUN];
  Value through_lane[MOST_LANES];
  int failure;
} Shared;

_Static_assert(sizeof(Shared) <= LOCAL_BYTES, "a tile must fit in the device's local memory");

// The fold of everything so far, which each lane keeps for itself.
typedef struct {
  Carry carry;
  bool exists;
} Prefix;

#define LANE ((int)get_local_id(0))
#define LANES ((int)get_local_size(0))
#define SYNCHRONISE() barrier(CLK_LOCAL_MEM_FENCE)

INLINE void extend(const Job* job, Prefix* prefix, Value value) {
  const Carry wide = widen(job, value);
  if (prefix->exists) prefix->carry = chain(job, prefix->carry, wide);
  else prefix->carry = wide;
  prefix->exists = true;
}

// Folds the tile's first `count` elements, and leaves in `through_lane` the fold up to the end of each lane's run.
INLINE Value fold_tile(const Job* job, local Shared* shared, int count) {
  const int first = LANE * RUN, active = (count + RUN - 1) / RUN;
  SYNCHRONISE();
  if (LANE < active) {
    Value total = shared->tile[first];
    for (int at = first + 1; at < min(first + RUN, count); at++) total = combine(job, total, shared->tile[at]);
    shared->through_lane[LANE] = total;
  }
  // Sklansky's scan: the upper half of each block takes in the last of the lower half, which this step leaves alone.
  for (int half_block = 1; half_block < active; half_block *= 2) {
    SYNCHRONISE();
    if (LANE & half_block && LANE < active) {
      const Value before = shared->through_lane[(LANE & -half_block) - 1];
      shared->through_lane[LANE] = combine(job, before, shared->through_lane[LANE]);
    }
  }
  SYNCHRONISE();
  return shared->through_lane[active - 1];
}

#if SCANS
// Stores the prefixes of a tile that has just been folded.
INLINE void scan_tile(const Job* job, local Shared* shared, const Prefix* prefix, long start, int count) {
  const int first = LANE * RUN;
  if (first < count) {
    Value before = narrow(job, prefix->carry);
    if (LANE && prefix->exists) before = combine(job, before, shared->through_lane[LANE - 1]);
    else if (LANE) before = shared->through_lane[LANE - 1];
    for (int at = first; at < min(first + RUN, count); at++) {
      Value after = shared->tile[at];
      if (at || prefix->exists) after = combine(job, before, after);
      if (EXCLUSIVE) shared->tile[at] = before;
      else shared->tile[at] = after;
      before = after;
    }
  }
  SYNCHRONISE();
  for (int at = LANE; at < count; at += LANES) store(job, start + at, shared->tile[at]);
}
#endif

// Folds every LANES-th element from `start` on.
INLINE Value fold_column(const Job* job, long start, long stop) {
  Prefix column = {seed(job), false};
  while (start < stop) {
    const long end = min(start + RUN * LANES, stop);
    Value total = load(job, start);
    for (start += LANES; start < end; start += LANES) total = combine(job, total, load(job, start));
    extend(job, &column, total);
  }
  return narrow(job, column.carry);
}

// Each group works on one chunk. Unless `finishing`, it only records that chunk's total. A reduce is finished by one
// group, whose chunk is the only one, or else the empty one after the last.
kernel void run(ARGUMENTS arguments, volatile global int* status, long finishing) {
  local Shared shared;
  Job whole_job = {UNPACK(arguments), &shared.failure};
  const Job* job = &whole_job;
  if (!complete_arguments(&whole_job)) return;
  global Value* totals = (global Value*)TOTALS;
  const long size = SIZE, chunk = CHUNK;
  // A launch whose size is late has groups for the most that it could be. A lone chunk needs no total.
  const long chunks = max((size + chunk - 1) / chunk, 1L), totalled = SCANS || chunks == 1 ? chunks - 1 : chunks;
  const long number = finishing && !SCANS ? totalled : get_group_id(0), stop = min(number * chunk + chunk, size);
  const bool stores = SCANS && finishing;
  if (number >= (stores ? chunks : finishing ? number + 1 : totalled)) return;
#ifdef STOPS_EARLY
  if (!LANE) shared.failure = *status;
#else
  if (!LANE) shared.failure = 0;
#endif
  SYNCHRONISE();

  // One loop goes through the earlier totals and then the chunk, so that the job's functions are compiled once.
  Prefix prefix = {seed(job), finishing && is_seeded(job).p0};
  long next_total = finishing ? 0 : number, start = number * chunk;
  while (next_total < number || start < stop) {
    const bool of_totals = next_total < number, by_columns = COMMUTES && !stores && !of_totals;
    const int count = min(of_totals ? number - next_total : stop - start, (long)(by_columns ? LANES : LANES * RUN));
    for (int at = LANE; at < count; at += LANES) {
      if (of_totals) shared.tile[at] = totals[next_total + at];
      else if (by_columns) shared.tile[at] = fold_column(job, start + at, stop);
      else shared.tile[at] = load(job, start + at);
    }
    const Value total = fold_tile(job, &shared, count);
#if SCANS
    if (stores && !of_totals) scan_tile(job, &shared, &prefix, start, count);
#endif
    extend(job, &prefix, total);
    if (of_totals) next_total += count;
    else start = by_columns ? stop : start + count;
  }

  SYNCHRONISE();
  if (LANE) return;
  if (!finishing) totals[number] = narrow(job, prefix.carry);
  else if (stop == size) *(global Carry*)((global char*)status + RESULT_OFFSET) = prefix.carry;
  report(status, shared.failure);
}
