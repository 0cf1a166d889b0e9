//! Allocation that reports failure, for every buffer whose size the input decides.

use std::fs;
use std::path::Path;

use crate::error::{Error, Result};

/// Smaller requests are not worth the time it takes to ask the operating system.
const LARGE_BYTES: u128 = 1 << 28;

/// An empty vector with room for `len` items.
pub fn with_capacity<T>(len: usize, purpose: &'static str) -> Result<Vec<T>> {
    let bytes = len as u128 * size_of::<T>() as u128;
    let mut vector = Vec::new();
    // Linux grants more than it has, and kills the process when the pages are touched.
    let limit = || linux_limit(&|path| fs::read_to_string(path).ok());
    let overcommitted = bytes > LARGE_BYTES && limit().is_some_and(|limit| bytes > limit);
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

/// Reads a file of the system, or in tests a made-up one.
type Read<'a> = &'a dyn Fn(&Path) -> Option<String>;

/// The bytes that the machine has available, or that the process's cgroups have left if fewer.
fn linux_limit(read: Read) -> Option<u128> {
    let meminfo = read(Path::new("/proc/meminfo"))?;
    let bytes = |field: &str| {
        let line = meminfo.lines().find_map(|line| line.strip_prefix(field))?;
        Some(1024 * line.split_whitespace().next()?.parse::<u128>().ok()?)
    };
    let machine = bytes("MemAvailable:")? + bytes("SwapFree:").unwrap_or(0);
    let cgroups = read(Path::new("/proc/self/cgroup")).unwrap_or_default();
    Some(cgroups.lines().filter_map(|line| cgroup_room(read, line)).fold(machine, u128::min))
}

/// The least room in the cgroup that a line of `/proc/self/cgroup` names, or in any above it.
///
/// The `sysinfo` crate reads these too, but only in releases that need Rust 1.95.
fn cgroup_room(read: Read, line: &str) -> Option<u128> {
    let (controllers, path) = line.split_once(':')?.1.split_once(":/")?;
    let (mount, limit, usage, prefix) = match controllers {
        "" => ("/sys/fs/cgroup", "memory.max", "memory.current", ""),
        _ if controllers.split(',').any(|name| name == "memory") => {
            ("/sys/fs/cgroup/memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_")
        }
        _ => return None,
    };
    // A container may see only its own cgroup, at the mount itself, so missing folders are skipped.
    let room = |folder: &Path| {
        let read = |file: &str| read(&Path::new(mount).join(folder).join(file));
        let bytes = |file: &str| read(file)?.trim().parse::<u128>().ok();
        let limit = bytes(limit)?;
        // The usage includes cached files, which the kernel gives up when memory is short.
        let cached: u128 = (read("memory.stat").unwrap_or_default().lines())
            .filter_map(|line| line.strip_prefix(prefix)?.split_once(' '))
            .filter(|(name, _)| ["active_file", "inactive_file"].contains(name))
            .filter_map(|(_, bytes)| bytes.parse::<u128>().ok())
            .sum();
        Some(limit.saturating_sub(bytes(usage).unwrap_or(0).saturating_sub(cached)))
    };
    Path::new(path).ancestors().filter_map(room).min()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The limit on a machine with 8 MiB available, and these files under `/sys/fs/cgroup`.
    fn limit_with(cgroups: &str, files: &[(&str, &str)]) -> Option<u128> {
        linux_limit(&|path| match path.to_str()? {
            "/proc/meminfo" => Some("MemTotal: 9999 kB\nMemAvailable:    8192 kB\n".into()),
            "/proc/self/cgroup" => Some(format!("{cgroups}\n")),
            _ => {
                let name = path.strip_prefix("/sys/fs/cgroup").ok()?;
                files
                    .iter()
                    .find(|file| name == Path::new(file.0))
                    .map(|file| format!("{}\n", file.1))
            }
        })
    }

    #[test]
    fn the_lowest_of_nested_limits_holds() {
        let files = [
            ("slurm/memory.max", "5000"),
            ("slurm/job_7/memory.max", "3000"),
            ("slurm/job_7/step_0/memory.max", "max"),
            ("slurm/job_8/memory.max", "1000"),
        ];
        assert_eq!(limit_with("0::/slurm/job_7/step_0", &files), Some(3000));
        assert_eq!(limit_with("0::/user", &files), Some(8 << 20));
    }

    #[test]
    fn version_1_limits_hold_beside_other_controllers() {
        let files = [
            ("memory/memory.limit_in_bytes", "9223372036854771712"),
            ("memory/slurm/job_7/memory.limit_in_bytes", "3000"),
            ("memory/other/memory.limit_in_bytes", "1000"),
        ];
        let cgroups = "5:cpu,cpuacct:/other\n4:memory:/slurm/job_7/step_0\n0::/";
        assert_eq!(limit_with(cgroups, &files), Some(3000));
    }

    #[test]
    fn what_a_cgroup_uses_is_taken_off_but_not_its_cached_files() {
        let files = [
            ("job/memory.max", "5000"),
            ("job/memory.current", "4500"),
            ("job/memory.stat", "anon 3000\nfile 1500\ninactive_file 700\nactive_file 300"),
            ("job/step/memory.max", "3000"),
            ("job/step/memory.current", "100"),
            ("full/memory.max", "5000"),
            ("full/memory.current", "5001"),
            ("memory/job/memory.limit_in_bytes", "5000"),
            ("memory/job/memory.usage_in_bytes", "4000"),
            ("memory/job/memory.stat", "inactive_file 10\ntotal_inactive_file 700"),
        ];
        assert_eq!(limit_with("0::/job/step", &files), Some(1500));
        assert_eq!(limit_with("0::/full", &files), Some(0));
        assert_eq!(limit_with("4:memory:/job", &files), Some(1700));
    }

    #[test]
    fn a_container_finds_its_limit_at_the_mount() {
        assert_eq!(limit_with("0::/", &[("memory.max", "3000")]), Some(3000));
        let version_1 = [("memory/memory.limit_in_bytes", "3000")];
        assert_eq!(limit_with("4:memory:/docker/abc", &version_1), Some(3000));
    }
}
