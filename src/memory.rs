//! Buffers, and hints to the memory system that change no value.
#![allow(unsafe_code)]

/// Starts loading the cache line at this address.
#[inline(always)]
pub(crate) fn prefetch<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch reads nothing and never faults, whatever the address.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address.cast());
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}

/// Zeros, on huge pages if there are enough: those are faulted in, and read at random, much faster.
pub(crate) fn large_zeros<T: Clone + Default>(len: usize) -> Vec<T> {
    let cells = vec![T::default(); len];
    #[cfg(target_os = "linux")]
    {
        const HUGE_PAGE: usize = 2 << 20;
        let start = cells.as_ptr().cast::<u8>();
        let skipped = start.align_offset(HUGE_PAGE);
        let whole = size_of_val(cells.as_slice()).saturating_sub(skipped) / HUGE_PAGE * HUGE_PAGE;
        if whole > 0 {
            // SAFETY: the range lies inside the vector, and this advice leaves its contents as they are.
            unsafe { libc::madvise(start.add(skipped).cast_mut().cast(), whole, libc::MADV_HUGEPAGE) };
        }
    }
    cells
}

/// The first `len` items of a buffer that grows as needed.
#[inline(always)]
pub(crate) fn room<T: Copy + Default>(buffer: &mut Vec<T>, len: usize) -> &mut [T] {
    #[cold]
    fn grow<T: Copy + Default>(buffer: &mut Vec<T>, len: usize) {
        buffer.resize(len, T::default());
    }
    if buffer.len() < len {
        grow(buffer, len);
    }
    &mut buffer[..len]
}

/// Gives a buffer this length, with any contents. New memory comes from [`large_zeros`].
#[inline]
pub(crate) fn set_len<T: Clone + Default>(buffer: &mut Vec<T>, len: usize) {
    if buffer.capacity() < len {
        *buffer = large_zeros(len);
    }
    buffer.resize(len, T::default());
}
