// Independent items of work: each work-item makes one call, RUN_ITEM, and shares nothing with the others.

kernel void run(ARGUMENTS arguments, volatile global int* status, long step) {
#ifdef STOPS_EARLY
  if (*status) return;
#endif
  const Packed packed = UNPACK(arguments);
  const long item = get_global_id(0);
  report(status, RUN_ITEM);
  FENCE_STORES(status);
}
