//! Stable sorts that share their code.
//!
//! The standard library's are compiled anew for each closure, which would be a tenth of the time that einfach takes to build.

use std::cmp::Ordering;

/// Sorts for slices that are not worth code of their own.
pub trait Sorting<T> {
    /// As `sort_by_cached_key`.
    fn order_by<K: Ord>(&mut self, key: impl FnMut(&T) -> K);

    /// As `sort`.
    fn order(&mut self)
    where
        T: Ord;
}

impl<T> Sorting<T> for [T] {
    fn order_by<K: Ord>(&mut self, key: impl FnMut(&T) -> K) {
        if self.len() > 1 {
            let keys = Vec::from_iter(self.iter().map(key));
            exchange(self, swaps(keys.len(), &|a, b| keys[a].cmp(&keys[b])));
        }
    }

    fn order(&mut self)
    where
        T: Ord,
    {
        exchange(self, swaps(self.len(), &|a, b| self[a].cmp(&self[b])));
    }
}

fn exchange<T>(items: &mut [T], swaps: Vec<usize>) {
    swaps.into_iter().enumerate().for_each(|(at, other)| items.swap(at, other));
}

/// For each position in turn, the one whose item it must take in exchange.
fn swaps(len: usize, compare: &dyn Fn(usize, usize) -> Ordering) -> Vec<usize> {
    let mut sources = Vec::from_iter(0..len);
    sources.sort_by(|&a, &b| compare(a, b));
    // Where each item is now, and which is at each position.
    let (mut places, mut items) = (Vec::from_iter(0..len), Vec::from_iter(0..len));
    for (at, source) in sources.iter_mut().enumerate() {
        *source = places[*source];
        (places[items[at]], items[*source]) = (*source, items[at]);
    }
    sources
}

#[cfg(test)]
mod tests {
    use super::Sorting;
    use crate::testing::Random;

    #[test]
    fn both_give_what_the_standard_sorts_give() {
        for len in 0..60 {
            let mut random = Random::new(len);
            let items = Vec::from_iter((0..len).map(|_| (random.below(5), random.below(100))));
            let [mut by_key, mut whole, mut expected] = [(); 3].map(|()| items.clone());
            by_key.order_by(|item| item.0);
            expected.sort_by_key(|item| item.0);
            assert_eq!(by_key, expected);
            whole.order();
            expected.sort();
            assert_eq!(whole, expected);
        }
    }
}
