// Tiles wait for each other, and while they wait they load nothing. So each first asks for the input of a later
// tile. That keeps memory busy, and lets the later tile load from the cache, in a short and even time.

// A whole warp calls this with its own part of a tile.
INLINE void prefetch_ahead(const Call& call, int64_t start, int count, int tile) {
  const int64_t later = start + int64_t(TILES_AHEAD) * tile;
  if (TILES_AHEAD && later + count <= call.launch.size) prefetch_source(call, later, count);
}
