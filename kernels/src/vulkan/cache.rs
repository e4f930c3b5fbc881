//! Compiled pipelines and tuned blocks on disk, one file each, so that processes never contend for one.
//!
//! The cache only saves time: whatever goes wrong with it, the pipeline is compiled instead.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{env, fs};

use etcetera::BaseStrategy;

use crate::Sorting;

/// The most files that are kept for one driver.
const MOST_FILES: usize = 4096;

pub struct DiskCache {
    folder: PathBuf,
    saved: AtomicUsize,
}

impl DiskCache {
    /// The cache of the driver with this identifier, under `EINFACH_CACHE_DIR` or the user's cache folder.
    /// There is none if that variable is set but empty.
    pub fn for_driver(id: &[u8]) -> Option<DiskCache> {
        let root = match env::var_os("EINFACH_CACHE_DIR") {
            Some(root) if root.is_empty() => return None,
            Some(root) => root.into(),
            None => etcetera::choose_base_strategy().ok()?.cache_dir().join("einfach"),
        };
        Some(DiskCache::new(root.join(format!("vulkan-{:016x}", digest(id)))))
    }

    pub fn new(folder: PathBuf) -> DiskCache {
        DiskCache { folder, saved: AtomicUsize::new(0) }
    }

    /// What was saved for this code, unless it is damaged, which drivers may crash on.
    pub fn load(&self, code: &impl Hash) -> Option<Vec<u8>> {
        let file = fs::read(self.path(code)).ok()?;
        let (checksum, data) = file.split_first_chunk()?;
        (u64::from_le_bytes(*checksum) == digest(data)).then(|| data.to_vec())
    }

    pub fn save(&self, code: &impl Hash, data: &[u8]) {
        if self.saved.fetch_add(1, Ordering::Relaxed).is_multiple_of(MOST_FILES / 16) {
            self.prune(MOST_FILES);
        }
        let file = [&digest(data).to_le_bytes(), data].concat();
        let _ = fs::create_dir_all(&self.folder).and_then(|()| fs::write(self.path(code), file));
    }

    /// Removes all pipelines but the newest.
    pub fn prune(&self, kept: usize) {
        let paths = fs::read_dir(&self.folder).into_iter().flatten().flatten().map(|entry| entry.path());
        let mut paths: Vec<PathBuf> =
            paths.filter(|path| path.extension() == Some("pipeline".as_ref())).collect();
        if let Some(excess @ 1..) = paths.len().checked_sub(kept) {
            paths.order_by(|path| fs::metadata(path).and_then(|file| file.modified()).ok());
            paths[..excess].iter().for_each(|path| drop(fs::remove_file(path)));
        }
    }

    /// Two codes with one name do no harm: a driver uses only what it compiled from the same code.
    fn path(&self, code: &impl Hash) -> PathBuf {
        self.folder.join(format!("{:016x}.pipeline", digest(code)))
    }
}

fn digest(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}
