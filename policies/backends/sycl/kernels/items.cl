// Independent items of work: each work-item makes one call, RUN_ITEM, and shares nothing with the others.

// A group of one item gains nothing from running items in SIMD lanes. This hint tells Intel's CPU compiler not to try,
// which saves two fifths of its time.
#ifdef ALONE_IN_GROUP
__attribute__((vec_type_hint(float4)))
#endif
kernel void run(ARGUMENTS arguments, volatile global int* status, long step) {
#ifdef STOPS_EARLY
  if (*status) return;
#endif
  const Packed packed = UNPACK(arguments);
  const long item = get_global_id(0);
  report(status, RUN_ITEM);
  FENCE_STORES(status);
}
