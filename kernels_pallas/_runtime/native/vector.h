// The vector operations that the kernels are written in. Only this file knows the instruction sets.
//
// `Vector` is the compiler's own type, so it has arithmetic, comparisons and `?:` lane by lane.
#pragma once

#include <cmath>
#include <cstring>
#include <limits>

#include "_runtime/native/call.h"

#if defined(__x86_64__)
#include <immintrin.h>
#else
#include <arm_neon.h>
#endif

#define INLINE inline __attribute__((always_inline))
#define LAMBDA __attribute__((always_inline))
#if defined(__SANITIZE_ADDRESS__)
#define UNROLL  // Instrumented and unrolled, the matmul would take minutes to compile.
#else
#define UNROLL _Pragma("GCC unroll 32")
#endif

namespace paddlejax::ISA {

#if defined(__AVX512F__)
constexpr Index kLanes = 16, kRegisters = 32;
#elif defined(__AVX2__)
constexpr Index kLanes = 8, kRegisters = 16;
#else
constexpr Index kLanes = 4, kRegisters = 32;
#endif

using Vector = float __attribute__((vector_size(4 * kLanes)));
using Bytes = std::int8_t __attribute__((vector_size(kLanes)));
using Halves = std::int16_t __attribute__((vector_size(2 * kLanes)));
using Integers = std::int32_t __attribute__((vector_size(4 * kLanes)));
using Bits = std::uint32_t __attribute__((vector_size(4 * kLanes)));

constexpr float kInfinity = std::numeric_limits<float>::infinity();

INLINE Vector splat(float value) { return value - Vector{}; }

INLINE Integers lane_numbers() {
  Integers numbers{};
  UNROLL for (int lane = 0; lane < kLanes; ++lane) numbers[lane] = lane;
  return numbers;
}

INLINE Vector load(const float* from) {
  Vector v;
  std::memcpy(&v, from, sizeof v);
  return v;
}

INLINE void store(float* to, Vector v) {
  using Unaligned = float __attribute__((vector_size(4 * kLanes), aligned(4)));
  *reinterpret_cast<Unaligned*>(to) = v;
}

// `load` and `store` with a count touch only the first lanes' memory. The others load as zero.
// `fma(a, b, c)` is `a * b + c`, rounded once. `zip` interleaves the lanes of two vectors.
// `any` says whether a comparison holds in some lane. `pick` gives each lane the one of four floats
// that the low two bits of its integer name, and `permute` the lane of `v` that its integer names.
#if defined(__AVX512F__)
INLINE Vector load(const float* from, Index count) {
  return _mm512_maskz_loadu_ps((1u << count) - 1, from);
}
INLINE void store(float* to, Vector v, Index count) {
  _mm512_mask_storeu_ps(to, (1u << count) - 1, v);
}
INLINE Vector fma(Vector a, Vector b, Vector c) { return _mm512_fmadd_ps(a, b, c); }
INLINE Integers widen(Bytes b) { return Integers(_mm512_maskz_cvtepi8_epi32(0xffff, __m128i(b))); }
INLINE Integers widen(Halves h) {
  return Integers(_mm512_maskz_cvtepu16_epi32(0xffff, __m256i(h)));
}
INLINE Vector pick(const float* four, Integers which) {
  const Vector repeated = _mm512_maskz_broadcast_f32x4(0xffff, _mm_loadu_ps(four));
  return _mm512_maskz_permutevar_ps(0xffff, repeated, __m512i(which));
}
INLINE Vector permute(Vector v, Integers which) {
  return _mm512_maskz_permutexvar_ps(0xffff, __m512i(which), v);
}
INLINE bool any(Integers holds) { return _mm512_movepi32_mask(__m512i(holds)); }
INLINE void zip(Vector a, Vector b, Vector& low, Vector& high) {
  const Integers from = (lane_numbers() >> 1) + (lane_numbers() & 1) * 16;
  low = _mm512_permutex2var_ps(a, __m512i(from), b);
  high = _mm512_permutex2var_ps(a, __m512i(from + 8), b);
}
#elif defined(__AVX2__)
INLINE Vector load(const float* from, Index count) {
  return _mm256_maskload_ps(from, __m256i(lane_numbers() < int(count)));
}
INLINE void store(float* to, Vector v, Index count) {  // A masked store is slow on AMD's cores.
  __m128 rest = _mm256_castps256_ps128(v);
  if (count == kLanes) return store(to, v);
  if (count & 4) _mm_storeu_ps(to, rest), rest = _mm256_extractf128_ps(v, 1), to += 4;
  if (count & 2) std::memcpy(to, &rest, 8), rest = _mm_movehl_ps(rest, rest), to += 2;
  if (count & 1) _mm_store_ss(to, rest);
}
INLINE Vector fma(Vector a, Vector b, Vector c) { return _mm256_fmadd_ps(a, b, c); }
INLINE Integers widen(Bytes b) {
  return Integers(_mm256_cvtepi8_epi32(_mm_cvtsi64_si128(std::int64_t(b))));
}
INLINE Integers widen(Halves h) { return Integers(_mm256_cvtepu16_epi32(__m128i(h))); }
INLINE Vector pick(const float* four, Integers which) {
  const __m128 half = _mm_loadu_ps(four);
  return _mm256_permutevar_ps(_mm256_set_m128(half, half), __m256i(which));
}
INLINE Vector permute(Vector v, Integers which) {
  return _mm256_permutevar8x32_ps(v, __m256i(which));
}
INLINE bool any(Integers holds) { return _mm256_movemask_ps(Vector(holds)); }
INLINE void zip(Vector a, Vector b, Vector& low, Vector& high) {
  const Vector even = _mm256_unpacklo_ps(a, b), odd = _mm256_unpackhi_ps(a, b);
  low = _mm256_permute2f128_ps(even, odd, 0x20);
  high = _mm256_permute2f128_ps(even, odd, 0x31);
}
#else
INLINE Vector load(const float* from, Index count) {
  Vector v{};
  UNROLL for (int lane = 0; lane < kLanes; ++lane) v[lane] = lane < count ? from[lane] : 0;
  return v;
}
INLINE void store(float* to, Vector v, Index count) {
  UNROLL for (int lane = 0; lane < kLanes; ++lane) {
    if (lane < count) to[lane] = v[lane];
  }
}
INLINE Vector fma(Vector a, Vector b, Vector c) { return vfmaq_f32(c, a, b); }
INLINE Integers widen(Bytes b) { return Integers{b[0], b[1], b[2], b[3]}; }
INLINE Integers widen(Halves h) { return Integers(vmovl_u16(uint16x4_t(h))); }
INLINE Vector pick(const float* four, Integers which) {
  const Integers bytes = (which & 3) * 0x04040404 + 0x03020100;
  return Vector(vqtbl1q_u8(uint8x16_t(vld1q_f32(four)), uint8x16_t(bytes)));
}
INLINE Vector permute(Vector v, Integers which) {
  return Vector(vqtbl1q_u8(uint8x16_t(v), uint8x16_t(which * 0x04040404 + 0x03020100)));
}
INLINE bool any(Integers holds) { return vmaxvq_u32(uint32x4_t(holds)); }
INLINE void zip(Vector a, Vector b, Vector& low, Vector& high) {
  low = vzip1q_f32(a, b);
  high = vzip2q_f32(a, b);
}
#endif

// The two kinds of step that `for_vectors` takes. A part's other lanes load as zero.
struct Whole {
  static constexpr Index count = kLanes;
  INLINE Vector load(const float* from) const { return ISA::load(from); }
  INLINE void store(float* to, Vector v) const { ISA::store(to, v); }
  INLINE Vector fill(Vector v, float) const { return v; }
};

struct Part {
  Index count;
  INLINE Vector load(const float* from) const { return ISA::load(from, count); }
  INLINE void store(float* to, Vector v) const { ISA::store(to, v, count); }
  INLINE Vector fill(Vector v, float rest) const {
    return lane_numbers() < int(count) ? v : splat(rest);
  }
};

// Calls `step(i, lanes)` for each vector of `[begin, end)`, where `lanes` is `Whole` or `Part`.
template <class Step>
INLINE void for_vectors(Index begin, Index end, Step step) {
  for (; begin + kLanes <= end; begin += kLanes) step(begin, Whole{});
  if (begin < end) step(begin, Part{end - begin});
}

// Asks for the line `floats` beyond `from`, which need not lie in any array, to come to level 2.
INLINE void prefetch(const float* from, Index floats) {
  __builtin_prefetch(reinterpret_cast<void*>(std::uintptr_t(from) + 4 * floats), 0, 2);
}

INLINE void prefetch_to_write(const float* from, Index floats) {
  __builtin_prefetch(reinterpret_cast<void*>(std::uintptr_t(from) + 4 * floats), 1);
}

// Keeps a pointer in a register of its own. An address that is the sum of two costs Intel's cores
// a further operation at each load.
INLINE const float* opaque(const float* pointer) {
  asm("" : "+r"(pointer));
  return pointer;
}

// A NaN in `x` stays.
INLINE Vector at_least(Vector x, Vector low) { return x < low ? low : x; }
INLINE Vector at_most(Vector x, Vector high) { return x > high ? high : x; }

template <class Combine>
INLINE float reduce_lanes(Vector v, Combine combine) {
  UNROLL for (Index left = kLanes; left > 1; left /= 2) {
    Vector low, high;
    zip(v, v, low, high);
    v = combine(low, high);
  }
  return v[0];
}

INLINE float sum(Vector v) {
  return reduce_lanes(v, [](Vector a, Vector b) { return a + b; });
}

INLINE void transpose(Vector (&rows)[kLanes]) {
  UNROLL for (Index left = kLanes; left > 1; left /= 2) {
    Vector next[kLanes];
    UNROLL for (int i = 0; i < kLanes / 2; ++i) {
      zip(rows[i], rows[i + kLanes / 2], next[2 * i], next[2 * i + 1]);
    }
    UNROLL for (int i = 0; i < kLanes; ++i) rows[i] = next[i];
  }
}

// exp(x) = 2^n exp(r), where n = round(x / ln 2) and r = x - n ln 2. The reduction is Cody and
// Waite's, with ln 2 in two parts, and exp(r) is its Taylor series to r^7, which errs by 5e-9.
// Below 2^-125 it gives 0, much as XLA does, which flushes subnormal numbers.
INLINE Vector exp(Vector x) {
  const Vector low = splat(-86.9f), rounder = splat(0x1.8p23f);
  const Vector clipped = at_most(at_least(x, low), splat(89.0f));
  const Vector shifted = fma(clipped, splat(1.44269504f), rounder), n = shifted - rounder;
  const Vector r = fma(n, splat(2.12194440e-4f), fma(n, splat(-0.693359375f), clipped));
  Vector twice = splat(2.0f / 5040);  // So that 2^(n - 1) is in range at both ends.
  UNROLL for (float factorial : {720, 120, 24, 6, 2, 1, 1}) {
    twice = fma(twice, r, splat(2 / factorial));
  }
  const Vector power = Vector((Bits(shifted) + 126) << 23);
  return x < low ? Vector{} : twice * power;
}

// Keeps the compiler from moving what makes `v` past a later call of this.
INLINE Vector in_order(Vector v) {
#if defined(__x86_64__)
  asm volatile("" : "+v"(v));
#endif
  return v;
}

// exp(x) for x below 88, as a softmax needs it, in half as many steps: 2^n 2^r, where
// x log2(e) = n + r. The polynomial is the minimax one on [-1/2, 1/2], and errs by 1e-7. Each step
// waits for the last, so several vectors go in lockstep.
template <Index Count>
INLINE void quick_exp(Vector (&x)[Count]) {
  const Vector log2_e = splat(1.44269504f), rounder = splat(0x1.8p23f + 127);
  Vector shifted[Count], series[Count];
  UNROLL for (Index i = 0; i < Count; ++i) {
    x[i] = at_least(x[i], splat(-88.0f));  // There 2^n comes out as 0.
    shifted[i] = fma(x[i], log2_e, rounder), series[i] = splat(1.32647296e-3f);
  }
  UNROLL for (Index i = 0; i < Count; ++i) x[i] = fma(x[i], log2_e, rounder - shifted[i]);
  UNROLL for (float term : {9.67151299e-3f, 5.55073358e-2f, 0.240222424f, 0.693147004f, 1.0f}) {
    UNROLL for (Index i = 0; i < Count; ++i) series[i] =
        in_order(fma(series[i], x[i], splat(term)));
  }
  UNROLL for (Index i = 0; i < Count; ++i) x[i] = series[i] * Vector(Bits(shifted[i]) << 23);
}

INLINE Vector quick_exp(Vector x) {
  Vector alone[] = {x};
  quick_exp(alone);
  return alone[0];
}

INLINE Vector sigmoid(Vector x) { return 1 / (1 + exp(-x)); }

// 1 - 2 / (exp(2 x) + 1), or near 0, where that cancels, the Taylor series to x^11.
INLINE Vector tanh(Vector x) {
  const Vector square = x * x;
  Vector series = splat(-1382.0f / 155925);
  UNROLL for (float term : {62.0f / 2835, -17.0f / 315, 2.0f / 15, -1.0f / 3}) {
    series = fma(series, square, splat(term));
  }
  return square < 0.15f ? fma(x * square, series, x) : 1 - 2 / (exp(x + x) + 1);
}

}  // namespace paddlejax::ISA
