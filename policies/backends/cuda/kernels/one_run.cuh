// What runs.cuh defines, for a scan that never starts again.

typedef Value Item;

INLINE Item extend(const Call& call, const Item& left, const Item& right) { return combine(call, left, right); }
INLINE Item opened(const Call&, const Item& item) { return item; }
INLINE Item initial(const Call&) { return {}; }
INLINE Item item_of(const Call&, const Value& value) { return value; }

struct Heads {
  __device__ __forceinline__ Heads(const Call& call, const Share& share) { share.fill(call); }
  __device__ bool operator[](int) const { return false; }
  __device__ int first() const { return STRETCH; }
  __device__ Value with(const Call&, const Item& last_total) const { return last_total; }
};
