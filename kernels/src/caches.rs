//! The level and the bytes of each cache that holds data, as the system reports them.

#[cfg(target_arch = "x86_64")]
pub fn data_caches() -> Vec<(usize, usize)> {
    let caches = raw_cpuid::CpuId::new().get_cache_parameters().into_iter().flatten();
    let caches = caches.filter(|cache| cache.cache_type() != raw_cpuid::CacheType::Instruction);
    let bytes = |cache: &raw_cpuid::CacheParameter| {
        cache.sets() * cache.associativity() * cache.physical_line_partitions() * cache.coherency_line_size()
    };
    caches.map(|cache| (cache.level().into(), bytes(&cache))).collect()
}

/// Those of the fastest cores, several of which share their second level.
#[cfg(all(not(target_arch = "x86_64"), target_os = "macos"))]
pub fn data_caches() -> Vec<(usize, usize)> {
    use sysctl::Sysctl;
    let number = |name: &str| {
        sysctl::Ctl::new(&format!("hw.perflevel0.{name}")).ok()?.value_string().ok()?.parse::<usize>().ok()
    };
    let second = || number("l2cachesize")?.checked_div(number("cpusperl2")?);
    (1..).zip([number("l1dcachesize"), second()]).filter_map(|(level, bytes)| Some((level, bytes?))).collect()
}

/// Linux lists them as files. Elsewhere there are none.
#[cfg(not(any(target_arch = "x86_64", target_os = "macos")))]
pub fn data_caches() -> Vec<(usize, usize)> {
    let cache = |index: usize| {
        let read = |name| {
            std::fs::read_to_string(format!("/sys/devices/system/cpu/cpu0/cache/index{index}/{name}")).ok()
        };
        let kibibytes: usize = read("size")?.trim().strip_suffix('K')?.parse().ok()?;
        (read("type")?.trim() != "Instruction" && kibibytes > 0)
            .then_some((read("level")?.trim().parse().ok()?, kibibytes << 10))
    };
    (0..4).filter_map(cache).collect()
}
