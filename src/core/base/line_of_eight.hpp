// Comparing eight doubles in one cache line at once. None is ever NaN.
#pragma once

#if defined(__SSE2__) && !defined(EVLOOM_NO_SIMD)
#include <emmintrin.h>
#elif defined(__aarch64__) && !defined(EVLOOM_NO_SIMD)
#include <arm_neon.h>
#endif

namespace evloom::core {

#if defined(__SSE2__) && !defined(EVLOOM_NO_SIMD)

inline double line_minimum(const double* line) {
  const __m128d pair = _mm_min_pd(_mm_min_pd(_mm_load_pd(line), _mm_load_pd(line + 2)),
                                  _mm_min_pd(_mm_load_pd(line + 4), _mm_load_pd(line + 6)));
  return _mm_cvtsd_f64(_mm_min_sd(pair, _mm_unpackhi_pd(pair, pair)));
}

// Bit i is set if line[i] <= limit.
inline unsigned line_at_most(const double* line, double limit) {
  const __m128d limits = _mm_set1_pd(limit);
  const auto four = [&](const double* from) {
    const __m128 low = _mm_castpd_ps(_mm_cmple_pd(_mm_load_pd(from), limits));
    const __m128 high = _mm_castpd_ps(_mm_cmple_pd(_mm_load_pd(from + 2), limits));
    return static_cast<unsigned>(_mm_movemask_ps(_mm_shuffle_ps(low, high, 0x88)));
  };
  return four(line) | four(line + 4) << 4;
}

#elif defined(__aarch64__) && !defined(EVLOOM_NO_SIMD)

inline double line_minimum(const double* line) {
  return vminvq_f64(vminq_f64(vminq_f64(vld1q_f64(line), vld1q_f64(line + 2)),
                              vminq_f64(vld1q_f64(line + 4), vld1q_f64(line + 6))));
}

inline unsigned line_at_most(const double* line, double limit) {
  static constexpr uint64_t weights[8] = {1, 2, 4, 8, 16, 32, 64, 128};
  const float64x2_t limits = vdupq_n_f64(limit);
  uint64x2_t bits = vdupq_n_u64(0);
  for (int index = 0; index < 8; index += 2) {
    bits = vorrq_u64(
        bits, vandq_u64(vcleq_f64(vld1q_f64(line + index), limits), vld1q_u64(weights + index)));
  }
  return static_cast<unsigned>(vaddvq_u64(bits));
}

#else

inline double line_minimum(const double* line) {
  double least = line[0];
  for (int index = 1; index < 8; ++index) least = line[index] < least ? line[index] : least;
  return least;
}

inline unsigned line_at_most(const double* line, double limit) {
  unsigned bits = 0;
  for (int index = 0; index < 8; ++index)
    bits |= static_cast<unsigned>(line[index] <= limit) << index;
  return bits;
}

#endif

}  // namespace evloom::core
