// float64 by integer arithmetic, for a device that has none. A value is its IEEE 754 bits, and every result is
// the hardware's, rounded to nearest even, except that NaNs lose their payloads.

#define SIGN_BIT 0x8000000000000000UL
#define SOFT_INFINITY 0x7FF0000000000000UL
#define SOFT_NAN 0x7FF8000000000000UL
#define SOFT_ONE 0x3FF0000000000000UL
#define SOFT_ALL_WHOLE 0x4330000000000000UL  // 2^52, from which on there are no fractions.

// A magnitude of digits * 2^exponent.
typedef struct {
  ulong digits;
  int exponent;
} Scaled;

// The lowest bit of the result says whether anything was lost, which is all that rounding needs to know of it.
INLINE ulong shifted_right(ulong digits, int places) {
  if (places >= 64) return digits != 0;
  return digits >> places | ((digits & ((1UL << places) - 1)) != 0);
}

// Takes a finite magnitude of either width. Unless it is zero, `digits` has its top bit set.
INLINE Scaled unpacked(ulong bits, int fraction_bits, int bias) {
  const int field = bits >> fraction_bits;
  const ulong digits = (bits & ((1UL << fraction_bits) - 1)) | (ulong)(field != 0) << fraction_bits;
  const int zeros = clz(digits | 1);
  return (Scaled){digits << zeros, max(field, 1) - bias - fraction_bits - zeros};
}

INLINE ulong rounded(ulong digits, int exponent, int fraction_bits, int bias) {
  if (!digits) return 0;
  const int zeros = clz(digits), field = exponent + 63 - zeros + bias;
  if (field > 2 * bias) return (ulong)(2 * bias + 1) << fraction_bits;
  const ulong quarters = shifted_right(digits << zeros, 61 - fraction_bits + max(0, 1 - field));
  // The leading digit, and any carry out of rounding, add themselves to the exponent's field.
  return ((ulong)max(field - 1, 0) << fraction_bits) + ((quarters + 1 + (quarters >> 2 & 1)) >> 2);
}

INLINE ulong soft_fabs(ulong a) { return a & ~SIGN_BIT; }
INLINE ulong soft_neg(ulong a) { return a ^ SIGN_BIT; }
INLINE ulong soft_copysign(ulong a, ulong b) { return soft_fabs(a) | (b & SIGN_BIT); }
INLINE Scaled scaled(ulong a) { return unpacked(soft_fabs(a), 52, 1023); }
INLINE ulong soft(ulong sign, ulong digits, int exponent) { return (sign & SIGN_BIT) | rounded(digits, exponent, 52, 1023); }

INLINE bool are_ordered(ulong a, ulong b) { return max(soft_fabs(a), soft_fabs(b)) <= SOFT_INFINITY; }
INLINE long rank(ulong a) { return a & SIGN_BIT ? -(long)soft_fabs(a) : (long)a; }
INLINE bool soft_eq(ulong a, ulong b) { return are_ordered(a, b) && rank(a) == rank(b); }
INLINE bool soft_lt(ulong a, ulong b) { return are_ordered(a, b) && rank(a) < rank(b); }
INLINE bool soft_le(ulong a, ulong b) { return are_ordered(a, b) && rank(a) <= rank(b); }
INLINE bool soft_ne(ulong a, ulong b) { return !soft_eq(a, b); }

static ulong soft_add(ulong a, ulong b) {
  const bool is_in_order = soft_fabs(a) >= soft_fabs(b);
  const ulong larger = is_in_order ? a : b, smaller = is_in_order ? b : a;
  if (soft_fabs(larger) >= SOFT_INFINITY) return a == soft_neg(b) ? SOFT_NAN : larger;
  const Scaled x = scaled(larger), y = scaled(smaller);
  const ulong left = x.digits >> 1, right = shifted_right(y.digits >> 1, x.exponent - y.exponent);
  const ulong sum = (a ^ b) & SIGN_BIT ? left - right : left + right;
  return soft(sum ? larger : a & b, sum, x.exponent + 1);
}

INLINE ulong soft_sub(ulong a, ulong b) { return soft_add(a, soft_neg(b)); }

static ulong soft_mul(ulong a, ulong b) {
  const ulong larger = max(soft_fabs(a), soft_fabs(b));
  if (larger >= SOFT_INFINITY) return soft_fabs(a) && soft_fabs(b) ? soft_copysign(larger, a ^ b) : SOFT_NAN;
  const Scaled x = scaled(a), y = scaled(b);
  return soft(a ^ b, mul_hi(x.digits, y.digits) | (x.digits * y.digits != 0), x.exponent + y.exponent + 64);
}

static ulong soft_div(ulong a, ulong b) {
  const ulong above = soft_fabs(a), below = soft_fabs(b);
  if (!are_ordered(a, b) || (above == below && (!above || above == SOFT_INFINITY))) return SOFT_NAN;
  if (above == SOFT_INFINITY || !below) return soft_copysign(SOFT_INFINITY, a ^ b);
  if (below == SOFT_INFINITY) return soft_copysign(0, a ^ b);
  const Scaled x = scaled(a), y = scaled(b);
  const ulong divisor = y.digits >> 1;
  ulong rest = x.digits >> 1, quotient = 0;
  for (int place = 0; place <= 56; place++) {
    const bool fits = rest >= divisor;
    quotient = quotient << 1 | fits;
    rest = (fits ? rest - divisor : rest) << 1;
  }
  return soft(a ^ b, quotient | (rest != 0), x.exponent - y.exponent - 56);
}

static ulong soft_sqrt(ulong a) {
  if (!soft_fabs(a) || a == SOFT_INFINITY) return a;
  if (a > SOFT_INFINITY) return SOFT_NAN;
  const Scaled x = scaled(a);
  const int odd = x.exponent & 1;
  ulong pairs = x.digits >> odd, root = 0, rest = 0;
  for (int place = 0; place < 56; place++, pairs <<= 2) {
    rest = rest << 2 | pairs >> 62;
    const ulong step = root << 2 | 1;
    root = root << 1 | (rest >= step);
    if (rest >= step) rest -= step;
  }
  return soft(0, root | (rest != 0), (x.exponent + odd) / 2 - 24);
}

static ulong soft_rint(ulong a) {
  if (soft_fabs(a) >= SOFT_ALL_WHOLE) return a;
  return soft_copysign(soft_sub(soft_add(soft_fabs(a), SOFT_ALL_WHOLE), SOFT_ALL_WHOLE), a);
}

static ulong soft_floor(ulong a) {
  const ulong nearest = soft_rint(a);
  return soft_lt(a, nearest) ? soft_sub(nearest, SOFT_ONE) : nearest;
}

INLINE ulong soft_ceil(ulong a) { return soft_neg(soft_floor(soft_neg(a))); }
INLINE ulong soft_trunc(ulong a) { return soft_copysign(soft_floor(soft_fabs(a)), a); }

INLINE ulong soft_from_unsigned(ulong a) { return soft(0, a, 0); }
INLINE ulong soft_from_signed(long a) { return soft(a, abs(a), 0); }

INLINE ulong soft_from_float(float a) {
  const ulong sign = (ulong)as_uint(a) << 32, magnitude = as_uint(a) & 0x7FFFFFFF;
  if (magnitude >= 0x7F800000) return soft_copysign(magnitude > 0x7F800000 ? SOFT_NAN : SOFT_INFINITY, sign);
  const Scaled x = unpacked(magnitude, 23, 127);
  return soft(sign, x.digits, x.exponent);
}

INLINE float soft_to_float(ulong a) {
  const Scaled x = scaled(a);
  const uint magnitude = soft_fabs(a) > SOFT_INFINITY ? 0x7FC00000 : rounded(x.digits, x.exponent, 23, 127);
  return as_float((uint)((a & SIGN_BIT) >> 32) | magnitude);
}

// `a` is in the range of the integer that it is to become.
INLINE ulong soft_to_integer(ulong a) {
  const Scaled x = scaled(a);
  const ulong whole = x.exponent <= -64 ? 0 : x.digits >> -x.exponent;
  return a & SIGN_BIT ? -whole : whole;
}
