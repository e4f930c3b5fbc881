//! A bounded cache that threads share, and the exact keys that it takes.

use std::borrow::Borrow;
use std::hash::{BuildHasher, Hash, Hasher};
use std::sync::{Mutex, MutexGuard, PoisonError};

use einfach_kernels::Sorting;
use rustc_hash::{FxBuildHasher, FxHashMap};
use smallvec::SmallVec;

/// Everything that was hashed into it, kept whole, so that equal signatures mean equal values.
#[derive(Clone, Default, PartialEq, Eq)]
pub(crate) struct Signature(SmallVec<[u8; 256]>);

impl Hasher for Signature {
    fn write(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice(bytes);
    }

    fn write_u8(&mut self, byte: u8) {
        self.0.push(byte);
    }

    /// Sizes, lengths and discriminants are nearly all small, so they take seven bits at a time.
    fn write_usize(&mut self, mut value: usize) {
        while value >= 0x80 {
            self.0.push(value as u8 | 0x80);
            value >>= 7;
        }
        self.0.push(value as u8);
    }

    fn finish(&self) -> u64 {
        FxBuildHasher.hash_one(self)
    }
}

impl Hash for Signature {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write(&self.0);
    }
}

/// A map that forgets what was used longest ago once the weights of its entries pass a capacity.
pub(crate) struct Cache<K, V> {
    state: Mutex<State<K, V>>,
}

struct State<K, V> {
    capacity: usize,
    entries: FxHashMap<K, Entry<V>>,
    weight: usize,
    clock: u64,
}

struct Entry<V> {
    value: V,
    weight: usize,
    used: u64,
}

impl<K: Eq + Hash, V: Clone> Cache<K, V> {
    pub const fn new(capacity: usize) -> Self {
        let entries = FxHashMap::with_hasher(FxBuildHasher);
        Cache { state: Mutex::new(State { capacity, entries, weight: 0, clock: 0 }) }
    }

    pub fn get<Q: Eq + Hash + ?Sized>(&self, key: &Q) -> Option<V>
    where
        K: Borrow<Q>,
    {
        let state = &mut *lock(&self.state);
        let entry = state.entries.get_mut(key)?;
        state.clock += 1;
        entry.used = state.clock;
        Some(entry.value.clone())
    }

    /// Keeps `value`, unless it alone weighs more than the capacity.
    pub fn insert(&self, key: K, value: V, weight: usize) {
        let state = &mut *lock(&self.state);
        if weight > state.capacity {
            return;
        }
        state.clock += 1;
        let replaced = state.entries.insert(key, Entry { value, weight, used: state.clock });
        state.weight = state.weight + weight - replaced.map_or(0, |entry| entry.weight);
        state.shrink_to(state.capacity);
    }

    pub fn set_capacity(&self, capacity: usize) {
        let state = &mut *lock(&self.state);
        state.capacity = capacity;
        state.shrink_to(capacity);
    }

    pub fn clear(&self) {
        lock(&self.state).shrink_to(0);
    }

    pub fn sum(&self, count: impl Fn(&V) -> usize) -> usize {
        lock(&self.state).entries.values().map(|entry| count(&entry.value)).sum()
    }
}

impl<K, V> State<K, V> {
    fn shrink_to(&mut self, limit: usize) {
        if self.weight <= limit {
            return;
        }
        let mut by_age: Vec<_> = self.entries.values().map(|entry| (entry.used, entry.weight)).collect();
        by_age.order();
        let mut last_forgotten = 0;
        for (used, weight) in by_age {
            if self.weight > limit {
                (last_forgotten, self.weight) = (used, self.weight - weight);
            }
        }
        self.entries.retain(|_, entry| entry.used > last_forgotten);
    }
}

/// Locks what a panic elsewhere cannot leave half changed.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
