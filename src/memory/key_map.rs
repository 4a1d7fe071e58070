//! A map from keys to the greatest number that each was given. What the budget has no room for lies in a temporary file.

use std::{hash::BuildHasher, hint::black_box, ops::Range};

use foldhash::quality::RandomState;
use hashbrown::{HashTable, hash_table::Entry};

use super::{Kept, MEGABYTE, Spill};
use crate::Result;

/// An entry is the length of its key, its number, and the key.
const HEADER_BYTES: usize = 4 + 8;
/// A slot of the table, and half of one more while the table grows.
const SLOT_BYTES: u64 = 9;
/// Granted whatever others keep. Less would mean a write for every few keys.
const ALWAYS_GRANTED: u64 = 2 * MEGABYTE;
/// Entries are found by 32-bit offsets.
const MOST_IN_MEMORY: u64 = 2 << 30;
/// Spilled entries are sorted one part at a time.
const PARTS: usize = 256;
const PART_BUFFER_BYTES: usize = 16 << 10;
const KEYS_PER_BUCKET: usize = 24;
/// Their slots and entries fit the processor's nearest cache.
const KEYS_PREFETCHED: usize = 128;

/// Each entry that `bytes` start with: its key, its number and all its bytes.
fn entries(mut bytes: &[u8]) -> impl Iterator<Item = (&[u8], i64, &[u8])> {
    std::iter::from_fn(move || {
        let (length, rest) = bytes.split_first_chunk()?;
        let (entry, later) = bytes.split_at_checked(HEADER_BYTES + u32::from_le_bytes(*length) as usize)?;
        bytes = later;
        Some((entry.get(HEADER_BYTES..)?, i64::from_le_bytes(*rest.first_chunk()?), entry))
    })
}

/// Which of `count` equal ranges of hashes this one is in.
fn share_of(hash: u64, count: usize) -> usize {
    ((u128::from(hash) * count as u128) >> 64) as usize
}

/// The three bits that a key sets in its bucket's Bloom filter.
fn marks(hash: u64) -> u128 {
    1 << (hash & 127) | 1 << (hash >> 7 & 127) | 1 << (hash >> 14 & 127)
}

#[derive(Default)]
struct InMemory {
    hasher: RandomState,
    entries: Vec<u8>,
    offsets: HashTable<u32>,
}

impl InMemory {
    fn at(bytes: &[u8], offset: u32) -> (&[u8], i64) {
        entries(&bytes[offset as usize..]).next().map_or((&[], 0), |(key, number, _)| (key, number))
    }

    fn insert(&mut self, key: &[u8], number: i64) -> Option<i64> {
        if self.offsets.len() == self.offsets.capacity() {
            self.grow();
        }
        let Self { hasher, entries, offsets } = self;
        let rehash = |offset: &u32| hasher.hash_one(Self::at(entries, *offset).0);
        match offsets.entry(hasher.hash_one(key), |offset| Self::at(entries, *offset).0 == key, rehash) {
            Entry::Occupied(found) => {
                let (start, before) = (*found.get() as usize, Self::at(entries, *found.get()).1);
                entries[start + 4..start + HEADER_BYTES].copy_from_slice(&before.max(number).to_le_bytes());
                Some(before)
            }
            Entry::Vacant(free) => {
                free.insert(entries.len() as u32);
                entries.extend_from_slice(&(key.len() as u32).to_le_bytes());
                entries.extend_from_slice(&number.to_le_bytes());
                entries.extend_from_slice(key);
                None
            }
        }
    }

    /// Reads the entries in their order. The table's own growth would jump between them, and wait for each.
    fn grow(&mut self) {
        self.offsets = HashTable::with_capacity(self.offsets.capacity() + 1);
        let rehash = |offset: &u32| self.hasher.hash_one(Self::at(&self.entries, *offset).0);
        let mut offset = 0;
        for (key, _, entry) in entries(&self.entries) {
            self.offsets.insert_unique(self.hasher.hash_one(key), offset as u32, rehash);
            offset += entry.len();
        }
    }

    /// `first` is what [`Self::prefetch`] gave for the key.
    fn get(&self, key: &[u8], first: Option<u32>) -> Option<i64> {
        let own = |offset: &u32| Some(Self::at(&self.entries, *offset)).filter(|(other, _)| *other == key);
        let search = || own(self.offsets.find(self.hasher.hash_one(key), |offset| own(offset).is_some())?);
        own(&first?).or_else(search).map(|(_, number)| number)
    }

    /// For each key the first entry that may be its own, brought into the processor's cache. A lookup waits for memory
    /// three times in turn, while in each of these passes no read waits for another.
    fn prefetch(&self, keys: &[impl AsRef<[u8]>]) -> Vec<Option<u32>> {
        let hashes: Vec<u64> = keys.iter().map(|key| self.hasher.hash_one(key.as_ref())).collect();
        let slots: Vec<Option<&u32>> = hashes.iter().map(|hash| self.offsets.find(*hash, |_| true)).collect();
        let starts: Vec<u32> = slots.iter().map(|slot| *slot.unwrap_or(&0)).collect();
        let byte = |at: usize| self.entries.get(at).copied().unwrap_or_default();
        let ends = starts
            .iter()
            .zip(keys)
            .map(|(start, key)| byte(*start as usize) ^ byte(*start as usize + HEADER_BYTES + key.as_ref().len() - 1));
        black_box(ends.fold(0, |all, bytes| all ^ bytes));
        slots.iter().zip(starts).map(|(slot, start)| slot.map(|_| start)).collect()
    }

    fn bytes(&self) -> u64 {
        self.entries.len() as u64 + self.offsets.capacity() as u64 * SLOT_BYTES
    }
}

/// Spilled entries, by the first bits of their hash.
struct Parts {
    file: Spill,
    pieces: Vec<Vec<Range<u64>>>,
    entries: usize,
}

pub(crate) struct KeyMapBuilder {
    memory: InMemory,
    kept: Kept,
    limit: u64,
    spilled: Option<Parts>,
}

impl KeyMapBuilder {
    /// It keeps no more than `limit` bytes in memory, even if the budget has them.
    pub(crate) fn new(limit: u64) -> Self {
        Self { memory: InMemory::default(), kept: Kept::default(), limit: limit.min(MOST_IN_MEMORY), spilled: None }
    }

    /// Gives them all one number, and makes room.
    pub(crate) fn insert_all(&mut self, keys: impl Iterator<Item = impl AsRef<[u8]>>, number: i64) -> Result<()> {
        for keys in keys.collect::<Vec<_>>().chunks(KEYS_PREFETCHED) {
            self.memory.prefetch(keys);
            keys.iter().for_each(|key| _ = self.insert(key.as_ref(), number));
        }
        self.make_room()
    }

    /// Returns the number that the key had, unless it is new or was spilled. [`Self::make_room`] must follow each batch.
    pub(crate) fn insert(&mut self, key: &[u8], number: i64) -> Option<i64> {
        self.memory.insert(key, number)
    }

    pub(crate) fn has_spilled(&self) -> bool {
        self.spilled.is_some()
    }

    pub(crate) fn make_room(&mut self) -> Result<()> {
        match self.memory.bytes() {
            bytes if bytes > self.limit => self.spill()?,
            bytes if bytes <= ALWAYS_GRANTED => self.kept.resize(bytes),
            bytes if !self.kept.try_resize(bytes) => self.spill()?,
            _ => {}
        }
        Ok(())
    }

    fn spill(&mut self) -> Result<()> {
        let parts = match self.spilled.take() {
            Some(parts) => parts,
            None => Parts { file: Spill::new()?, pieces: vec![Vec::new(); PARTS], entries: 0 },
        };
        let Parts { file, pieces, entries: count } = self.spilled.insert(parts);
        *count += std::mem::take(&mut self.memory.offsets).len();
        let mut buffers = vec![Vec::new(); PARTS];
        for (key, _, entry) in entries(&std::mem::take(&mut self.memory.entries)) {
            let part = share_of(self.memory.hasher.hash_one(key), PARTS);
            buffers[part].extend_from_slice(entry);
            if buffers[part].len() >= PART_BUFFER_BYTES {
                pieces[part].push(file.append(&buffers[part])?);
                buffers[part].clear();
            }
        }
        for (pieces, buffer) in pieces.iter_mut().zip(buffers).filter(|(_, buffer)| !buffer.is_empty()) {
            pieces.push(file.append(&buffer)?);
        }
        self.kept.resize(0);
        Ok(())
    }

    pub(crate) async fn finish(self) -> Result<KeyMap> {
        match self.has_spilled() {
            true => crate::task::spawn_blocking(move || self.sort_into_buckets()).await?,
            false => Ok(KeyMap { memory: self.memory, buckets: None, _kept: self.kept }),
        }
    }

    fn sort_into_buckets(mut self) -> Result<KeyMap> {
        self.spill()?;
        let Self { memory, mut kept, spilled, .. } = self;
        let Some(parts) = spilled else { return Ok(KeyMap { memory, buckets: None, _kept: kept }) };
        let per_part = parts.entries / PARTS / KEYS_PER_BUCKET + 1;
        kept.resize((PARTS * per_part * (size_of::<u64>() + size_of::<u128>())) as u64);
        let mut buckets = Buckets { file: Spill::new()?, starts: Vec::new(), filters: vec![0; PARTS * per_part] };
        let (mut unsorted, mut sorted) = (Vec::new(), Vec::new());
        for (part, pieces) in parts.pieces.into_iter().enumerate() {
            unsorted.clear();
            pieces.into_iter().try_for_each(|piece| parts.file.read(piece, &mut unsorted))?;
            let mut hashed: Vec<_> =
                entries(&unsorted).map(|(key, _, entry)| (memory.hasher.hash_one(key), entry)).collect();
            hashed.sort_unstable_by_key(|(hash, _)| *hash);
            sorted.clear();
            for (hash, entry) in hashed {
                let bucket = share_of(hash, buckets.filters.len());
                buckets.starts.resize(bucket + 1, buckets.file.length() + sorted.len() as u64);
                buckets.filters[bucket] |= marks(hash);
                sorted.extend_from_slice(entry);
            }
            let end = buckets.file.append(&sorted)?.end;
            buckets.starts.resize((part + 1) * per_part, end);
        }
        buckets.starts.push(buckets.file.length());
        Ok(KeyMap { memory, buckets: Some(buckets), _kept: kept })
    }
}

/// About a byte of memory for each key, and one read for a key that is there.
struct Buckets {
    file: Spill,
    /// With the end of the last.
    starts: Vec<u64>,
    filters: Vec<u128>,
}

pub(crate) struct KeyMap {
    memory: InMemory,
    buckets: Option<Buckets>,
    _kept: Kept,
}

impl KeyMap {
    /// Tells `found` the position and the number of each key that the map has.
    pub(crate) fn look_up(
        &self,
        keys: impl Iterator<Item = impl AsRef<[u8]>>,
        mut found: impl FnMut(usize, i64),
    ) -> Result<()> {
        let (mut buffer, keys) = (Vec::new(), keys.collect::<Vec<_>>());
        let prefetched = keys.chunks(KEYS_PREFETCHED).flat_map(|keys| keys.iter().zip(self.memory.prefetch(keys)));
        for (position, (key, first)) in prefetched.enumerate() {
            let number = match &self.buckets {
                None => self.memory.get(key.as_ref(), first),
                Some(Buckets { file, starts, filters }) => {
                    let hash = self.memory.hasher.hash_one(key.as_ref());
                    let bucket = share_of(hash, filters.len());
                    if filters[bucket] & marks(hash) != marks(hash) {
                        continue;
                    }
                    buffer.clear();
                    file.read(starts[bucket]..starts[bucket + 1], &mut buffer)?;
                    entries(&buffer).filter(|(other, ..)| *other == key.as_ref()).map(|(_, number, _)| number).max()
                }
            };
            number.into_iter().for_each(|number| found(position, number));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use rand::{Rng, SeedableRng, rngs::StdRng};

    use super::*;

    #[tokio::test]
    async fn it_answers_as_a_hash_map_does_whether_or_not_it_spills() {
        for (seed, limit, batches) in [(1, u64::MAX, 100), (2, 30_000, 100), (3, 0, 1)] {
            let mut random = StdRng::seed_from_u64(seed);
            let key = |number: usize| number.to_string().repeat(number % 4).into_bytes();
            let (mut builder, mut model) = (KeyMapBuilder::new(limit), HashMap::new());
            for _ in 0..batches {
                let (count, number) = (random.random_range(1..400), random.random_range(-9..9));
                let keys: Vec<_> = (0..count).map(|_| key(random.random_range(0..15_000))).collect();
                builder.insert_all(keys.iter(), number).unwrap();
                for key in keys {
                    model.entry(key).and_modify(|known: &mut i64| *known = number.max(*known)).or_insert(number);
                }
            }
            assert_eq!(builder.has_spilled(), limit < u64::MAX);
            let mut found = vec![None; 16_000];
            builder
                .finish()
                .await
                .unwrap()
                .look_up((0..16_000).map(key), |at, number| found[at] = Some(number))
                .unwrap();
            assert!(found.into_iter().eq((0..16_000).map(|number| model.get(&key(number)).copied())), "seed {seed}");
        }
    }
}
