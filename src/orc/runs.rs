//! ORC's run-length encodings of bytes, booleans and integers. Sums wrap, as Java's do.

use arrow::buffer::BooleanBuffer;

use super::input::Input;
use crate::Result;

/// 512 values of 64 bits, with a header and 31 patches.
const LONGEST_RUN_BYTES: usize = 4400;
const WIDE_BITS: [usize; 8] = [26, 28, 30, 32, 40, 48, 56, 64];

type Run<T> = fn(&mut &[u8], &mut Vec<T>) -> Option<()>;

pub(super) struct Runs<T> {
    input: Input,
    run: Run<T>,
    /// What the last run held beyond the values that were asked for.
    ahead: Vec<T>,
}

impl<T: Copy> Runs<T> {
    pub(super) fn take(&mut self, count: usize) -> Result<Vec<T>> {
        let mut values = std::mem::take(&mut self.ahead);
        values.reserve(count + 512);
        while values.len() < count {
            self.input.read(LONGEST_RUN_BYTES, |bytes| (self.run)(bytes, &mut values))?;
        }
        self.ahead = values[count..].to_vec();
        values.truncate(count);
        Ok(values)
    }
}

impl Runs<u8> {
    pub(super) fn of_bytes(input: Input) -> Self {
        Self { input, run: byte_run, ahead: Vec::new() }
    }
}

impl Runs<i64> {
    pub(super) fn of_integers(input: Input, is_version_2: bool, is_signed: bool) -> Self {
        let run: Run<i64> = match (is_version_2, is_signed) {
            (false, false) => first_version::<false>,
            (false, true) => first_version::<true>,
            (true, false) => second_version::<false>,
            (true, true) => second_version::<true>,
        };
        Self { input, run, ahead: Vec::new() }
    }
}

pub(super) struct Bits {
    bytes: Runs<u8>,
    /// The last byte, and how many of its bits were taken, if not all.
    started: Option<(u8, usize)>,
}

impl Bits {
    pub(super) fn new(input: Input) -> Self {
        Self { bytes: Runs::of_bytes(input), started: None }
    }

    pub(super) fn take(&mut self, count: usize) -> Result<BooleanBuffer> {
        let (first, offset) = self.started.map_or((None, 0), |(byte, taken)| (Some(byte), taken));
        let fresh = self.bytes.take((offset + count).div_ceil(8) - usize::from(first.is_some()))?;
        let bytes: Vec<u8> = first.into_iter().chain(fresh.into_iter().map(u8::reverse_bits)).collect();
        self.started = bytes.last().map(|last| (*last, (offset + count) % 8)).filter(|(_, taken)| *taken > 0);
        Ok(BooleanBuffer::new(bytes.into(), offset, count))
    }
}

fn byte(bytes: &mut &[u8]) -> Option<u8> {
    bytes.split_off_first().copied()
}

fn byte_run(bytes: &mut &[u8], out: &mut Vec<u8>) -> Option<()> {
    match usize::from(byte(bytes)?) {
        repeats @ 0..128 => out.resize(out.len() + repeats + 3, byte(bytes)?),
        literals => out.extend_from_slice(bytes.split_off(..256 - literals)?),
    }
    Some(())
}

#[inline]
fn signed_if<const SIGNED: bool>(value: u64) -> i64 {
    if SIGNED { (value >> 1) as i64 ^ -((value & 1) as i64) } else { value as i64 }
}

fn varint<const SIGNED: bool>(bytes: &mut &[u8]) -> Option<i64> {
    let mut value = 0;
    for shift in (0..64).step_by(7) {
        let byte = byte(bytes)?;
        value |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(signed_if::<SIGNED>(value));
        }
    }
    None
}

/// The digits of a decimal, in at most 19 bytes.
pub(super) fn wide_varint(bytes: &mut &[u8]) -> Option<i128> {
    let mut value = 0;
    for shift in (0..128).step_by(7) {
        let byte = byte(bytes)?;
        value |= u128::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return (shift < 126 || byte < 4).then_some((value >> 1) as i128 ^ -((value & 1) as i128));
        }
    }
    None
}

fn sequence(first: i64, step: i64, count: usize, out: &mut Vec<i64>) {
    out.extend((0..count as i64).map(|index| first.wrapping_add(step.wrapping_mul(index))));
}

fn first_version<const SIGNED: bool>(bytes: &mut &[u8], out: &mut Vec<i64>) -> Option<()> {
    match usize::from(byte(bytes)?) {
        repeats @ 0..128 => {
            let step = byte(bytes)? as i8;
            sequence(varint::<SIGNED>(bytes)?, step.into(), repeats + 3, out);
        }
        literals => {
            for _ in literals..256 {
                out.push(varint::<SIGNED>(bytes)?);
            }
        }
    }
    Some(())
}

fn big_endian(bytes: &[u8]) -> u64 {
    bytes.iter().fold(0, |value, byte| value << 8 | u64::from(*byte))
}

fn width(code: u8) -> usize {
    match usize::from(code & 31) {
        narrow @ 0..24 => narrow + 1,
        wide => WIDE_BITS[wide - 24],
    }
}

/// Values of `width` bits each. Those of over 32 bits start on a byte, so each lies within eight bytes.
#[inline]
fn packed<'a>(bytes: &mut &'a [u8], width: usize, count: usize) -> Option<impl Iterator<Item = u64> + use<'a>> {
    let window = *bytes;
    bytes.split_off(..(width * count).div_ceil(8))?;
    Some((0..count).map(move |index| {
        let (bit, from) = (index * width % 8, &window[index * width / 8..]);
        let word = match from.first_chunk() {
            Some(word) => u64::from_be_bytes(*word),
            None => big_endian(from) << (64 - 8 * from.len()),
        };
        word << bit >> (64 - width)
    }))
}

fn second_version<const SIGNED: bool>(bytes: &mut &[u8], out: &mut Vec<i64>) -> Option<()> {
    let header = byte(bytes)?;
    if header >> 6 == 0 {
        let value = signed_if::<SIGNED>(big_endian(bytes.split_off(..usize::from(header >> 3) + 1)?));
        out.resize(out.len() + usize::from(header & 7) + 3, value);
        return Some(());
    }
    let (code, count) = (header >> 1 & 31, (usize::from(header & 1) << 8 | usize::from(byte(bytes)?)) + 1);
    match header >> 6 {
        1 => out.extend(packed(bytes, width(code), count)?.map(signed_if::<SIGNED>)),
        2 => patched(bytes, width(code), count, out)?,
        _ => {
            let (first, step) = (varint::<SIGNED>(bytes)?, varint::<true>(bytes)?);
            if code == 0 {
                sequence(first, step, count, out);
                return Some(());
            }
            let (mut last, sign) = (first.wrapping_add(step), if step < 0 { -1 } else { 1 });
            out.extend([first, last]);
            out.extend(packed(bytes, width(code), count.checked_sub(2)?)?.map(|step| {
                last = last.wrapping_add((step as i64).wrapping_mul(sign));
                last
            }));
        }
    }
    Some(())
}

/// Distances from a base, with the high bits of the few large ones in a list of their own.
fn patched(bytes: &mut &[u8], value_bits: usize, count: usize, out: &mut Vec<i64>) -> Option<()> {
    let (third, fourth) = (byte(bytes)?, byte(bytes)?);
    let (base_bytes, patch_bits, gap_bits) = (usize::from(third >> 5) + 1, width(third), usize::from(fourth >> 5) + 1);
    let (stored, sign) = (big_endian(bytes.split_off(..base_bytes)?), 1 << (8 * base_bytes - 1));
    let base = if stored & sign == 0 { stored as i64 } else { -((stored ^ sign) as i64) };
    let start = out.len();
    out.extend(packed(bytes, value_bits, count)?.map(|value| value as i64));
    let entry_bits = (0..32).map(width).find(|bits| *bits >= patch_bits + gap_bits)?;
    let mut position = start;
    for entry in packed(bytes, entry_bits, usize::from(fourth & 31))? {
        position = position.checked_add((entry >> patch_bits) as usize)?;
        *out.get_mut(position)? |= (entry & ((1 << patch_bits) - 1)).wrapping_shl(value_bits as u32) as i64;
    }
    out[start..].iter_mut().for_each(|value| *value = value.wrapping_add(base));
    Some(())
}
