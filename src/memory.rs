//! Allocation that reports failure, for every buffer whose size the input decides.

use std::fs;

use crate::error::{Error, Result};

/// Smaller requests are not worth the time it takes to ask the operating system.
const LARGE_BYTES: u128 = 1 << 28;

/// An empty vector with room for `len` items.
pub fn with_capacity<T>(len: usize, purpose: &'static str) -> Result<Vec<T>> {
    let bytes = len as u128 * size_of::<T>() as u128;
    let mut vector = Vec::new();
    // Linux grants more than it has, and kills the process when the pages are touched.
    let overcommitted = bytes > LARGE_BYTES && linux_limit().is_some_and(|limit| bytes > limit);
    if overcommitted || vector.try_reserve_exact(len).is_err() {
        return Err(Error::OutOfMemory { purpose, bytes });
    }
    Ok(vector)
}

/// A vector of `len` copies of `value`.
pub fn filled<T: Clone>(value: T, len: usize, purpose: &'static str) -> Result<Vec<T>> {
    let mut vector = with_capacity(len, purpose)?;
    vector.resize(len, value);
    Ok(vector)
}

/// The `len` items of an iterator, as a vector.
pub fn collect<T>(
    items: impl IntoIterator<Item = T>,
    len: usize,
    purpose: &'static str,
) -> Result<Vec<T>> {
    let mut vector = with_capacity(len, purpose)?;
    vector.extend(items);
    Ok(vector)
}

/// The smaller of the machine's available memory and the container's limit, in bytes.
fn linux_limit() -> Option<u128> {
    let meminfo = fs::read_to_string("/proc/meminfo").ok()?;
    let bytes = |field: &str| {
        let line = meminfo.lines().find_map(|line| line.strip_prefix(field))?;
        Some(1024 * line.split_whitespace().next()?.parse::<u128>().ok()?)
    };
    let machine = bytes("MemAvailable:")? + bytes("SwapFree:").unwrap_or(0);
    let container = fs::read_to_string("/sys/fs/cgroup/memory.max")
        .ok()
        .and_then(|limit| limit.trim().parse().ok());
    Some(machine.min(container.unwrap_or(u128::MAX)))
}
