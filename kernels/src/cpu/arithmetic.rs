//! Arithmetic that several kinds of kernel must do alike, and their prefetching.

use std::ops::Range;

/// Whether the compilation target has a fused multiply-add. Without one, `mul_add` calls a slow library function.
pub const TARGET_FUSES: bool = cfg!(any(target_arch = "aarch64", target_feature = "fma"));

/// The greater, and NaN if either is.
#[inline(always)]
pub fn greater<T: PartialOrd>(a: T, b: T) -> T {
    if a > b || a.partial_cmp(&a).is_none() { a } else { b }
}

/// The lesser, and NaN if either is.
#[inline(always)]
pub fn lesser<T: PartialOrd>(a: T, b: T) -> T {
    if a < b || a.partial_cmp(&a).is_none() { a } else { b }
}

/// The `i` of `range` for which `0 <= start + step × i < size`.
#[inline]
pub fn within(range: Range<i64>, start: i64, step: i64, size: i64) -> Range<i64> {
    // Mirroring the bound makes a falling expression rise.
    let (start, step) = if step < 0 { (size - 1 - start, -step) } else { (start, step) };
    let reaches = |value: i64| match step {
        0 if start < value => range.end,
        0 => range.start,
        1 => value - start,
        _ => (value - start + step - 1).div_euclid(step),
    };
    reaches(0).clamp(range.start, range.end)..reaches(size).clamp(range.start, range.end)
}

/// Asks for a cache line. The address need not be valid.
#[inline(always)]
pub fn prefetch(address: *const u8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every such processor has the instruction, and it never faults.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address.cast());
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: likewise.
    unsafe {
        std::arch::asm!("prfm pldl1keep, [{}]", in(reg) address, options(readonly, nostack, preserves_flags));
    }
    #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
    let _ = address;
}

#[cfg(test)]
mod tests {
    use super::within;

    #[test]
    fn a_narrowed_range_holds_the_positions_that_meet_the_bound() {
        for (start, step, size) in ndarray::indices((25, 7, 6)) {
            let (start, step, size) = (start as i64 - 12, step as i64 - 3, size as i64);
            let expected = (1..7).filter(|i| (0..size).contains(&(start + step * i)));
            let found = within(1..7, start, step, size);
            assert!(found.start <= found.end && found.eq(expected), "{start} + {step}i below {size}");
        }
    }
}
