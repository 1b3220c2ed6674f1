//! Buffers that grow with the input, and hints to the memory system that change no value.
//!
//! Rust aborts the process when an ordinary allocation fails. The buffers here are reserved fallibly instead. A
//! failure unwinds to the nearest [`catch_exhaustion`], so that the innermost loops need not pass errors on.
#![allow(unsafe_code)]

#[cfg(feature = "python")]
pub(crate) mod cushion;

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use bytemuck::Zeroable;

use crate::support::error::{Error, Result};

/// Set while ordinary allocations are living on the extension's cushion. Work must then wind down.
static IS_LOW: AtomicBool = AtomicBool::new(false);

thread_local! {
    /// Whether this thread can cope with the failure of the allocation that it is making.
    static MAY_FAIL: Cell<bool> = const { Cell::new(false) };
}

/// What unwinds when a buffer of this many bytes could not be had.
struct Exhausted(usize);

/// Runs `work`, and turns a buffer that it could not have into [`Error::OutOfMemory`].
pub(crate) fn catch_exhaustion<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    // Whatever the work was changing is scratch space or a result, and is dropped with the error.
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|payload| match payload.downcast::<Exhausted>() {
        Ok(exhausted) => Err(Error::OutOfMemory(format!("cannot allocate {} more bytes", exhausted.0))),
        Err(panic) => resume_unwind(panic),
    })
}

/// Fails if memory has run out elsewhere.
#[inline]
pub(crate) fn check() -> Result<()> {
    if IS_LOW.load(Relaxed) { Err(Error::OutOfMemory("there is no memory left".into())) } else { Ok(()) }
}

/// The result of an allocation that may fail.
pub(crate) fn attempt<T, E>(allocate: impl FnOnce() -> std::result::Result<T, E>) -> Option<T> {
    MAY_FAIL.set(true);
    let result = allocate();
    MAY_FAIL.set(false);
    result.ok()
}

/// Unwinds to the nearest [`catch_exhaustion`], without the message that a panic would print.
#[cold]
fn exhausted<T>(len: usize) -> ! {
    resume_unwind(Box::new(Exhausted(len.saturating_mul(size_of::<T>()))))
}

/// The methods of `Vec` that may grow it, in forms that unwind when memory is short.
pub(crate) trait GrowFallibly<T> {
    fn reserve_fallibly(&mut self, more: usize);
    fn push_fallibly(&mut self, item: T);
    fn extend_fallibly(&mut self, items: impl IntoIterator<Item = T>);
    fn resize_fallibly(&mut self, len: usize, fill: T)
    where
        T: Clone;
}

impl<T> GrowFallibly<T> for Vec<T> {
    #[inline(always)]
    fn reserve_fallibly(&mut self, more: usize) {
        #[cold]
        fn grow<T>(buffer: &mut Vec<T>, more: usize) {
            attempt(|| buffer.try_reserve(more)).unwrap_or_else(|| exhausted::<T>(more.max(buffer.len())));
        }
        if self.capacity() - self.len() < more {
            grow(self, more);
        }
    }

    #[inline(always)]
    fn push_fallibly(&mut self, item: T) {
        self.reserve_fallibly(1);
        self.push(item);
    }

    #[inline(always)]
    fn extend_fallibly(&mut self, items: impl IntoIterator<Item = T>) {
        let items = items.into_iter();
        let (min_len, max_len) = items.size_hint();
        self.reserve_fallibly(min_len);
        // `extend` is faster, but would grow the buffer infallibly if the items outnumbered their hint.
        if max_len == Some(min_len) {
            self.extend(items)
        } else {
            items.for_each(|item| self.push_fallibly(item))
        }
    }

    #[inline(always)]
    fn resize_fallibly(&mut self, len: usize, fill: T)
    where
        T: Clone,
    {
        self.reserve_fallibly(len.saturating_sub(self.len()));
        self.resize(len, fill);
    }
}

/// The same for `collect`.
pub(crate) trait CollectFallibly: Iterator + Sized {
    #[inline(always)]
    fn collect_fallibly(self) -> Vec<Self::Item> {
        let mut buffer = Vec::new();
        buffer.extend_fallibly(self);
        buffer
    }
}

impl<I: Iterator> CollectFallibly for I {}

/// An empty buffer with room for `len` items.
pub(crate) fn with_capacity<T>(len: usize) -> Vec<T> {
    let mut buffer = Vec::new();
    attempt(|| buffer.try_reserve_exact(len)).unwrap_or_else(|| exhausted::<T>(len));
    buffer
}

/// A new buffer of the same items.
pub(crate) fn copied<T: Clone>(items: &[T]) -> Vec<T> {
    let mut buffer = with_capacity(items.len());
    buffer.extend_from_slice(items);
    buffer
}

/// A new buffer of `len` copies of `fill`.
pub(crate) fn filled<T: Clone>(len: usize, fill: T) -> Vec<T> {
    let mut buffer = with_capacity(len);
    buffer.resize(len, fill);
    buffer
}

/// Zeros, whose pages take no memory until they are written to.
pub(crate) fn zeros<T: Zeroable>(len: usize) -> Vec<T> {
    attempt(|| bytemuck::try_zeroed_vec(len)).unwrap_or_else(|| exhausted::<T>(len))
}

/// Zeros, on huge pages if there are enough: those are faulted in, and read at random, much faster.
pub(crate) fn large_zeros<T: Zeroable>(len: usize) -> Vec<T> {
    let cells = zeros::<T>(len);
    #[cfg(target_os = "linux")]
    {
        const HUGE_PAGE: usize = 2 << 20;
        let start = cells.as_ptr().cast::<u8>();
        let skipped = start.align_offset(HUGE_PAGE);
        let n_bytes = size_of_val(cells.as_slice()).saturating_sub(skipped) / HUGE_PAGE * HUGE_PAGE;
        if n_bytes > 0 {
            // SAFETY: the range lies inside the vector, and this advice leaves its contents as they are.
            unsafe { libc::madvise(start.add(skipped).cast_mut().cast(), n_bytes, libc::MADV_HUGEPAGE) };
        }
    }
    cells
}

/// The first `len` items of a buffer that grows as needed.
#[inline(always)]
pub(crate) fn scratch<T: Copy + Default>(buffer: &mut Vec<T>, len: usize) -> &mut [T] {
    #[cold]
    fn grow<T: Copy + Default>(buffer: &mut Vec<T>, len: usize) {
        buffer.resize_fallibly(len, T::default());
    }
    if buffer.len() < len {
        grow(buffer, len);
    }
    &mut buffer[..len]
}

/// Gives a buffer this length, with any contents. New memory comes from [`large_zeros`].
#[inline]
pub(crate) fn set_len<T: Clone + Zeroable>(buffer: &mut Vec<T>, len: usize) {
    if buffer.capacity() < len {
        *buffer = large_zeros(len);
    }
    buffer.resize(len, T::zeroed());
}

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
