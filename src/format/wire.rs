//! Integers, numbers and lists as bytes.

use crate::support::error::{Error, Result};
use crate::support::memory::{GrowFallibly, with_capacity};

/// How a number is coded: an odd code counts halves, and the other even codes recall an earlier number.
const DOUBLE: u64 = 0;
const SINGLE: u64 = 2;
const FIRST_RECALL: u64 = 4;
/// More halves than this would take more bytes than a recall.
const MAX_HALVES: u32 = 1 << 20;
/// A writer remembers up to 2^this numbers: more would save a little space, and miss the CPU's cache.
const MAX_MEMORY_BITS: u32 = 15;

#[cold]
pub(super) fn damaged(cause: &str) -> Error {
    Error::File(format!("the model is damaged: {cause}"))
}

/// Fails, with the cause, unless the condition holds.
#[inline]
pub(super) fn intact(holds: bool, cause: &str) -> Result<()> {
    if holds { Ok(()) } else { Err(damaged(cause)) }
}

pub(super) struct Writer {
    pub bytes: Vec<u8>,
    /// A hash table of numbers' bits and recall codes. A number that loses its slot is spelled out again.
    memory: Vec<(u64, u64)>,
    next_recall: u64,
}

impl Writer {
    /// A writer of about this many items.
    pub fn new(items: usize) -> Self {
        // Zero is always written as halves, so it can mark an empty slot.
        let memory = vec![(0, 0); items.clamp(64, 1 << MAX_MEMORY_BITS).next_power_of_two()];
        Self { bytes: with_capacity(items.saturating_mul(4)), memory, next_recall: FIRST_RECALL }
    }

    #[inline]
    pub fn integer(&mut self, mut value: u64) {
        // Room for the longest integer, and for a float after it.
        self.bytes.reserve_fallibly(10 + 8);
        while value >= 0x80 {
            self.bytes.push(value as u8 | 0x80);
            value >>= 7;
        }
        self.bytes.push(value as u8);
    }

    pub fn size(&mut self, value: usize) {
        self.integer(value as u64);
    }

    #[inline]
    pub fn number(&mut self, value: f64) {
        let (bits, halves) = (value.to_bits(), (2.0 * value) as u32);
        if halves < MAX_HALVES && (f64::from(halves) / 2.0).to_bits() == bits {
            return self.integer(u64::from(halves) << 1 | 1);
        }
        let hash = bits.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - self.memory.len().trailing_zeros());
        let slot = &mut self.memory[hash as usize];
        if slot.0 == bits {
            let code = slot.1;
            return self.integer(code);
        }
        *slot = (bits, self.next_recall);
        self.next_recall += 2;
        if f64::from(value as f32) == value {
            self.integer(SINGLE);
            self.bytes.extend_from_slice(&(value as f32).to_le_bytes());
        } else {
            self.integer(DOUBLE);
            self.bytes.extend_from_slice(&value.to_le_bytes());
        }
    }

    pub fn list<T: Copy>(&mut self, items: &[T], write: impl Fn(&mut Self, T)) {
        self.size(items.len());
        items.iter().for_each(|&item| write(self, item));
    }

    pub fn integers(&mut self, items: &[u32]) {
        self.list(items, |writer, item| writer.integer(item.into()));
    }

    pub fn flag(&mut self, value: bool) {
        self.integer(value.into());
    }

    pub fn optional<T>(&mut self, item: Option<T>, write: impl FnOnce(&mut Self, T)) {
        self.flag(item.is_some());
        if let Some(item) = item {
            write(self, item);
        }
    }
}

pub(super) struct Reader<'a> {
    bytes: &'a [u8],
    /// The numbers that were spelled out so far.
    memory: Vec<f64>,
}

impl<'a> Reader<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { bytes, memory: Vec::new() }
    }

    #[inline]
    pub fn take(&mut self, len: usize) -> Result<&'a [u8]> {
        self.bytes.split_off(..len).ok_or_else(|| damaged("it ends too soon"))
    }

    #[inline]
    pub fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        let mut array = [0; N];
        array.copy_from_slice(self.take(N)?);
        Ok(array)
    }

    #[inline(always)]
    pub fn integer<T: TryFrom<u64>>(&mut self) -> Result<T> {
        let (mut value, mut shift) = (0, 0);
        loop {
            let [byte] = self.array()?;
            intact(shift < 63 || byte <= 1, "an integer is too large")?;
            value |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return narrow(value);
            }
            shift += 7;
        }
    }

    /// Any number but NaN.
    #[inline(always)]
    pub fn number(&mut self) -> Result<f64> {
        let value = match self.integer()? {
            DOUBLE => f64::from_le_bytes(self.array()?),
            SINGLE => f32::from_le_bytes(self.array()?).into(),
            code if code & 1 == 1 => return Ok((code >> 1) as f64 / 2.0),
            code => {
                let earlier = self.memory.get(narrow::<usize>((code - FIRST_RECALL) / 2)?);
                return earlier.copied().ok_or_else(|| damaged("it recalls a number that it never gave"));
            }
        };
        intact(!value.is_nan(), "a number is NaN")?;
        self.memory.push_fallibly(value);
        Ok(value)
    }

    /// The list grows as items are really read, so a false count allocates nothing.
    pub fn list<T>(&mut self, mut read: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = Vec::new();
        for _ in 0..self.integer::<usize>()? {
            items.push_fallibly(read(self)?);
        }
        Ok(items)
    }

    pub fn flag(&mut self) -> Result<bool> {
        self.choice(&[false, true])
    }

    /// One of the choices, by its place.
    pub fn choice<T: Copy>(&mut self, choices: &[T]) -> Result<T> {
        choices.get(self.integer::<usize>()?).copied().ok_or_else(unknown_code)
    }

    pub fn optional<T>(&mut self, read: impl FnOnce(&mut Self) -> Result<T>) -> Result<Option<T>> {
        self.flag()?.then(|| read(self)).transpose()
    }

    pub fn finish(self) -> Result<()> {
        intact(self.bytes.is_empty(), "bytes are left over")
    }
}

#[inline]
pub(super) fn narrow<T: TryFrom<u64>>(value: u64) -> Result<T> {
    T::try_from(value).map_err(|_| damaged("an integer is too large"))
}

pub(super) fn unknown_code() -> Error {
    damaged("it holds an unknown code")
}
