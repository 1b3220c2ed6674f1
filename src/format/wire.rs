//! The items of which trees are written: integers, numbers, flags, choices, lists and optional items.
//!
//! An integer is unsigned LEB128: seven bits in each byte, low bits first, with the top bit set if more follow.
//!
//! A number starts with an integer code. Most numbers in a tree are small counts, midpoints between integers, or
//! thresholds that it has used before, and the code alone spells those:
//!
//! | Code | Number | Example |
//! |---|---|---|
//! | odd | `(code - 1) / 4`, so any small multiple of a half | 2.5 is the one byte 11 |
//! | 0 | the float64 that follows | the first 0.1 takes nine bytes |
//! | 2 | the float32 that follows | the first 0.25 takes five bytes |
//! | 4, 6, 8, ... | the first, second, third, ... float that was spelt out earlier | the next 0.1 is the one byte 4 |

use crate::support::error::{Error, Result};
use crate::support::memory::{GrowFallibly, with_capacity};

const FLOAT64_CODE: u64 = 0;
const FLOAT32_CODE: u64 = 2;
const FIRST_REPEAT_CODE: u64 = 4;
/// Up to this many halves fit in a code of three bytes. A larger code would be longer than most repeats.
const MAX_HALVES: u32 = 1 << 20;
/// A writer remembers up to this many numbers. More would save a little space, but miss the CPU's cache.
const MAX_REMEMBERED: usize = 1 << 15;
/// Fewer slots than this would save no time worth having, and would lose repeats to collisions.
const MIN_REMEMBERED: usize = 64;
/// 2^64 divided by the golden ratio, the multiplier of Fibonacci hashing.
const HASH_MULTIPLIER: u64 = 0x9e37_79b9_7f4a_7c15;
/// The longest integer, and a float64 after it.
const MAX_ITEM_BYTES: usize = 10 + 8;
/// A first guess at the size of an item. The buffer grows if it is too low.
const USUAL_ITEM_BYTES: usize = 4;

/// The error for bytes that cannot be a model.
#[cold]
pub(super) fn damaged(cause: &str) -> Error {
    Error::File(format!("the model is damaged: {cause}"))
}

/// Blames the file when the parts that it held do not fit together.
pub(super) fn as_damage(error: Error) -> Error {
    match error {
        Error::Model(cause) => damaged(&cause),
        other => other,
    }
}

/// Fails with [`damaged`] unless the condition holds.
#[inline]
pub(super) fn intact(holds: bool, cause: &str) -> Result<()> {
    if holds { Ok(()) } else { Err(damaged(cause)) }
}

/// The error for an integer that stands for none of the choices.
pub(super) fn unknown_code() -> Error {
    damaged("it holds an unknown code")
}

/// Converts an integer that was read to a smaller type.
#[inline]
pub(super) fn narrow<T: TryFrom<u64>>(value: u64) -> Result<T> {
    T::try_from(value).map_err(|_| damaged("an integer is too large"))
}

/// Appends items to a buffer.
pub(super) struct ByteWriter {
    pub bytes: Vec<u8>,
    /// A hash table of the floats that were spelt out. One that loses its slot to another is spelt out again.
    remembered: Vec<Remembered>,
    next_repeat_code: u64,
}

/// An empty slot has zero bits. No float is looked up by those, since zero is written as halves.
#[derive(Clone, Copy, Default)]
struct Remembered {
    bits: u64,
    repeat_code: u64,
}

impl ByteWriter {
    /// A writer that expects about this many items.
    pub fn new(n_items: usize) -> Self {
        let n_slots = n_items.clamp(MIN_REMEMBERED, MAX_REMEMBERED).next_power_of_two();
        Self {
            bytes: with_capacity(n_items.saturating_mul(USUAL_ITEM_BYTES)),
            remembered: vec![Remembered::default(); n_slots],
            next_repeat_code: FIRST_REPEAT_CODE,
        }
    }

    #[inline]
    pub fn integer(&mut self, mut value: u64) {
        self.bytes.reserve_fallibly(MAX_ITEM_BYTES);
        while value >= 0x80 {
            self.bytes.push(value as u8 | 0x80);
            value >>= 7;
        }
        self.bytes.push(value as u8);
    }

    /// Writes a count or an index as an integer.
    pub fn size(&mut self, value: usize) {
        self.integer(value as u64);
    }

    #[inline]
    pub fn number(&mut self, value: f64) {
        let bits = value.to_bits();
        let halves = (2.0 * value) as u32;
        // Bits are compared, so that -0.0 keeps its sign.
        if halves < MAX_HALVES && (f64::from(halves) / 2.0).to_bits() == bits {
            return self.integer(u64::from(halves) << 1 | 1);
        }
        let hash = bits.wrapping_mul(HASH_MULTIPLIER) >> (64 - self.remembered.len().trailing_zeros());
        let slot = &mut self.remembered[hash as usize];
        if slot.bits == bits {
            let code = slot.repeat_code;
            return self.integer(code);
        }
        *slot = Remembered { bits, repeat_code: self.next_repeat_code };
        self.next_repeat_code += 2;
        if f64::from(value as f32) == value {
            self.integer(FLOAT32_CODE);
            self.bytes.extend_from_slice(&(value as f32).to_le_bytes());
        } else {
            self.integer(FLOAT64_CODE);
            self.bytes.extend_from_slice(&value.to_le_bytes());
        }
    }

    /// Writes the number of items, and then each item.
    pub fn list<T: Copy>(&mut self, items: &[T], write: impl Fn(&mut Self, T)) {
        self.size(items.len());
        items.iter().for_each(|&item| write(self, item));
    }

    /// Writes a list of integers.
    pub fn integers(&mut self, items: &[u32]) {
        self.list(items, |writer, item| writer.integer(item.into()));
    }

    pub fn flag(&mut self, value: bool) {
        self.integer(value.into());
    }

    /// Writes one of the choices as its place among them.
    pub fn choice<T: PartialEq>(&mut self, choices: &[T], chosen: T) {
        self.size(choices.iter().position(|choice| *choice == chosen).expect("every choice has a code"));
    }

    /// Writes a flag, and then the item if there is one.
    pub fn optional<T>(&mut self, item: Option<T>, write: impl FnOnce(&mut Self, T)) {
        self.flag(item.is_some());
        if let Some(item) = item {
            write(self, item);
        }
    }
}

/// Takes items from the front of untrusted bytes. Each method reads what its namesake in [`ByteWriter`] writes.
pub(super) struct ByteReader<'a> {
    bytes: &'a [u8],
    /// The floats that were spelt out so far.
    remembered: Vec<f64>,
}

impl<'a> ByteReader<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { bytes, remembered: Vec::new() }
    }

    /// The next `size` bytes, as they are.
    #[inline]
    pub fn take(&mut self, size: usize) -> Result<&'a [u8]> {
        self.bytes.split_off(..size).ok_or_else(|| damaged("it ends too soon"))
    }

    /// The next `N` bytes, as they are.
    #[inline]
    pub fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        let mut array = [0; N];
        array.copy_from_slice(self.take(N)?);
        Ok(array)
    }

    #[inline(always)]
    pub fn integer<T: TryFrom<u64>>(&mut self) -> Result<T> {
        let mut value = 0;
        let mut shift = 0;
        loop {
            let [byte] = self.array()?;
            // The tenth byte has room for one bit, and must be the last.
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
            FLOAT64_CODE => f64::from_le_bytes(self.array()?),
            FLOAT32_CODE => f32::from_le_bytes(self.array()?).into(),
            code if code & 1 == 1 => return Ok((code >> 1) as f64 / 2.0),
            code => {
                let earlier = self.remembered.get(narrow::<usize>((code - FIRST_REPEAT_CODE) / 2)?);
                return earlier.copied().ok_or_else(|| damaged("it repeats a number that it never gave"));
            }
        };
        intact(!value.is_nan(), "a number is NaN")?;
        self.remembered.push_fallibly(value);
        Ok(value)
    }

    pub fn list<T>(&mut self, read: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let count = self.integer()?;
        self.items(count, read)
    }

    /// Reads this many items. The vector grows only as they are read, so a false count allocates nothing.
    pub fn items<T>(&mut self, count: usize, mut read: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = Vec::new();
        for _ in 0..count {
            items.push_fallibly(read(self)?);
        }
        Ok(items)
    }

    pub fn flag(&mut self) -> Result<bool> {
        self.choice(&[false, true])
    }

    pub fn choice<T: Copy>(&mut self, choices: &[T]) -> Result<T> {
        choices.get(self.integer::<usize>()?).copied().ok_or_else(unknown_code)
    }

    pub fn optional<T>(&mut self, read: impl FnOnce(&mut Self) -> Result<T>) -> Result<Option<T>> {
        self.flag()?.then(|| read(self)).transpose()
    }

    /// Fails unless every byte was read.
    pub fn finish(self) -> Result<()> {
        intact(self.bytes.is_empty(), "bytes are left over")
    }
}

#[cfg(test)]
mod tests {
    use super::{ByteReader, ByteWriter};

    #[test]
    fn numbers_are_spelt_as_documented() {
        let numbers = [2.5, 0.1, 0.25, 0.1];
        let mut writer = ByteWriter::new(numbers.len());
        numbers.into_iter().for_each(|number| writer.number(number));
        let expected = [&[11, 0][..], &0.1f64.to_le_bytes(), &[2], &0.25f32.to_le_bytes(), &[4]].concat();
        assert_eq!(writer.bytes, expected);
        assert_eq!(ByteReader::new(&expected).items(numbers.len(), ByteReader::number).unwrap(), numbers);
    }
}
