//! Vectors of AVX2 and AVX-512.

use std::arch::x86_64::*;

use half::{bf16, f16};

use super::{Vector, Widening};

impl Vector for __m512 {
    type Cell = f32;
    type Mask = __mmask16;
    const LANES: usize = 16;
    const FREE_MASKS: bool = true;

    intrinsics! {
        fn mask(lanes: usize) -> __mmask16 { ((1u32 << lanes) - 1) as u16 }
        fn splat(cell: f32) -> Self { _mm512_set1_ps(cell) }
        fn load(from: *const f32) -> Self { _mm512_loadu_ps(from) }
        fn load_masked(from: *const f32, mask: __mmask16) -> Self { _mm512_maskz_loadu_ps(mask, from) }
        fn store(self, to: *mut f32) { _mm512_storeu_ps(to, self) }
        fn store_masked(self, to: *mut f32, mask: __mmask16) { _mm512_mask_storeu_ps(to, mask, self) }
        fn add(self, other: Self) -> Self { _mm512_add_ps(self, other) }
        fn mul_add(self, factor: Self, term: Self) -> Self { _mm512_fmadd_ps(self, factor, term) }
        fn max(self, other: Self) -> Self { _mm512_max_ps(self, other) }
        fn min(self, other: Self) -> Self { _mm512_min_ps(self, other) }
        fn zip(self, other: Self) -> [Self; 2] {
            let low = _mm512_setr_epi32(0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
            let high = _mm512_add_epi32(low, _mm512_set1_epi32(8));
            [_mm512_permutex2var_ps(self, low, other), _mm512_permutex2var_ps(self, high, other)]
        }
        fn to_integers(self) -> Self { _mm512_castsi512_ps(_mm512_cvttps_epi32(self)) }
        fn add_integers(self, other: Self) -> Self {
            _mm512_castsi512_ps(_mm512_add_epi32(_mm512_castps_si512(self), _mm512_castps_si512(other)))
        }
        fn mul_integers(self, other: Self) -> Self {
            _mm512_castsi512_ps(_mm512_mullo_epi32(_mm512_castps_si512(self), _mm512_castps_si512(other)))
        }
    }
}

impl Vector for __m512d {
    type Cell = f64;
    type Mask = __mmask8;
    const LANES: usize = 8;
    const FREE_MASKS: bool = true;

    intrinsics! {
        fn mask(lanes: usize) -> __mmask8 { ((1u32 << lanes) - 1) as u8 }
        fn splat(cell: f64) -> Self { _mm512_set1_pd(cell) }
        fn load(from: *const f64) -> Self { _mm512_loadu_pd(from) }
        fn load_masked(from: *const f64, mask: __mmask8) -> Self { _mm512_maskz_loadu_pd(mask, from) }
        fn store(self, to: *mut f64) { _mm512_storeu_pd(to, self) }
        fn store_masked(self, to: *mut f64, mask: __mmask8) { _mm512_mask_storeu_pd(to, mask, self) }
        fn add(self, other: Self) -> Self { _mm512_add_pd(self, other) }
        fn mul_add(self, factor: Self, term: Self) -> Self { _mm512_fmadd_pd(self, factor, term) }
        fn max(self, other: Self) -> Self { _mm512_max_pd(self, other) }
        fn min(self, other: Self) -> Self { _mm512_min_pd(self, other) }
        fn zip(self, other: Self) -> [Self; 2] {
            let low = _mm512_setr_epi64(0, 8, 1, 9, 2, 10, 3, 11);
            let high = _mm512_add_epi64(low, _mm512_set1_epi64(4));
            [_mm512_permutex2var_pd(self, low, other), _mm512_permutex2var_pd(self, high, other)]
        }
    }
}

intrinsics! {
    fn first_words(words: usize) -> __m256i {
        _mm256_cmpgt_epi32(_mm256_set1_epi32(words as i32), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7))
    }
    // A masked store takes AMD's processors with AVX2 a dozen cycles.
    fn store_words(vector: __m256, to: *mut f32, words: usize) {
        let mut rest = _mm256_castps256_ps128(vector);
        if words >= 4 {
            _mm_storeu_ps(to, rest);
            rest = _mm256_extractf128_ps::<1>(vector);
            if words == 8 {
                return _mm_storeu_ps(to.add(4), rest);
            }
        }
        if words & 2 != 0 {
            _mm_storeu_si64(to.add(words & 4).cast(), _mm_castps_si128(rest));
            rest = _mm_movehl_ps(rest, rest);
        }
        if words & 1 != 0 {
            _mm_storeu_si32(to.add(words - 1).cast(), _mm_castps_si128(rest));
        }
    }
}

impl Vector for __m256 {
    type Cell = f32;
    type Mask = usize;
    const LANES: usize = 8;
    const FREE_MASKS: bool = false;

    intrinsics! {
        fn mask(lanes: usize) -> usize { lanes }
        fn splat(cell: f32) -> Self { _mm256_set1_ps(cell) }
        fn load(from: *const f32) -> Self { _mm256_loadu_ps(from) }
        fn load_masked(from: *const f32, words: usize) -> Self { _mm256_maskload_ps(from, first_words(words)) }
        fn store(self, to: *mut f32) { _mm256_storeu_ps(to, self) }
        fn store_masked(self, to: *mut f32, words: usize) { store_words(self, to, words) }
        fn add(self, other: Self) -> Self { _mm256_add_ps(self, other) }
        fn mul_add(self, factor: Self, term: Self) -> Self { _mm256_fmadd_ps(self, factor, term) }
        fn max(self, other: Self) -> Self { _mm256_max_ps(self, other) }
        fn min(self, other: Self) -> Self { _mm256_min_ps(self, other) }
        fn zip(self, other: Self) -> [Self; 2] {
            let (low, high) = (_mm256_unpacklo_ps(self, other), _mm256_unpackhi_ps(self, other));
            [_mm256_permute2f128_ps::<0x20>(low, high), _mm256_permute2f128_ps::<0x31>(low, high)]
        }
        fn to_integers(self) -> Self { _mm256_castsi256_ps(_mm256_cvttps_epi32(self)) }
        fn add_integers(self, other: Self) -> Self {
            _mm256_castsi256_ps(_mm256_add_epi32(_mm256_castps_si256(self), _mm256_castps_si256(other)))
        }
        fn mul_integers(self, other: Self) -> Self {
            _mm256_castsi256_ps(_mm256_mullo_epi32(_mm256_castps_si256(self), _mm256_castps_si256(other)))
        }
    }
}

impl Vector for __m256d {
    type Cell = f64;
    type Mask = usize;
    const LANES: usize = 4;
    const FREE_MASKS: bool = false;

    intrinsics! {
        fn mask(lanes: usize) -> usize { 2 * lanes }
        fn splat(cell: f64) -> Self { _mm256_set1_pd(cell) }
        fn load(from: *const f64) -> Self { _mm256_loadu_pd(from) }
        fn load_masked(from: *const f64, words: usize) -> Self { _mm256_maskload_pd(from, first_words(words)) }
        fn store(self, to: *mut f64) { _mm256_storeu_pd(to, self) }
        fn store_masked(self, to: *mut f64, words: usize) { store_words(_mm256_castpd_ps(self), to.cast(), words) }
        fn add(self, other: Self) -> Self { _mm256_add_pd(self, other) }
        fn mul_add(self, factor: Self, term: Self) -> Self { _mm256_fmadd_pd(self, factor, term) }
        fn max(self, other: Self) -> Self { _mm256_max_pd(self, other) }
        fn min(self, other: Self) -> Self { _mm256_min_pd(self, other) }
        fn zip(self, other: Self) -> [Self; 2] {
            let (low, high) = (_mm256_unpacklo_pd(self, other), _mm256_unpackhi_pd(self, other));
            [_mm256_permute2f128_pd::<0x20>(low, high), _mm256_permute2f128_pd::<0x31>(low, high)]
        }
    }
}

impl Widening for __m512 {
    intrinsics! {
        fn load_f16(from: *const f16) -> Self { _mm512_cvtph_ps(_mm256_loadu_si256(from.cast())) }
        fn load_bf16(from: *const bf16) -> Self {
            _mm512_castsi512_ps(_mm512_slli_epi32::<16>(_mm512_cvtepu16_epi32(_mm256_loadu_si256(from.cast()))))
        }
    }
}

impl Widening for __m256 {
    intrinsics! {
        fn load_f16(from: *const f16) -> Self { _mm256_cvtph_ps(_mm_loadu_si128(from.cast())) }
        fn load_bf16(from: *const bf16) -> Self {
            _mm256_castsi256_ps(_mm256_slli_epi32::<16>(_mm256_cvtepu16_epi32(_mm_loadu_si128(from.cast()))))
        }
    }
}
