//! The devices that the drivers offer, and what each can do.

use std::ffi::CStr;
use std::fmt;

use ash::{ext, khr, vk};

use super::generate::ALIGNMENT;
use super::instance::Instance;
use super::limits::{FloatModes, Limits, MatrixShape};
use super::{failed_to, matrices};
use crate::Error;

/// The kinds of device, the best first: the name of each, and how many invocations keep one busy.
const KINDS: [(vk::PhysicalDeviceType, &str, usize); 5] = [
    (vk::PhysicalDeviceType::DISCRETE_GPU, "discrete GPU", 1 << 17),
    (vk::PhysicalDeviceType::INTEGRATED_GPU, "integrated GPU", 1 << 14),
    (vk::PhysicalDeviceType::VIRTUAL_GPU, "virtual GPU", 1 << 14),
    (vk::PhysicalDeviceType::CPU, "software on the CPU", 1 << 10),
    (vk::PhysicalDeviceType::OTHER, "device of another kind", 1 << 14),
];

const INTEL: u32 = 0x8086;

/// A physical device.
pub struct Adapter {
    pub handle: vk::PhysicalDevice,
    pub number: usize,
    pub name: String,
    /// Its position in [`KINDS`].
    kind: usize,
    version: u32,
    driver: u32,
    memory_bytes: u64,
    pub cache_id: [u8; vk::UUID_SIZE],
    /// What it offers, or why it cannot be used.
    pub offer: Result<Offer, &'static str>,
}

pub struct Offer {
    pub limits: Limits,
    pub queue_family: u32,
    /// Those that must be enabled, apart from those of cooperative matrices.
    pub extensions: Vec<&'static CStr>,
}

/// All devices, in the loader's order.
pub fn all(instance: &Instance) -> Result<Vec<Adapter>, Error> {
    // SAFETY: the instance is alive.
    let handles =
        unsafe { instance.handle.enumerate_physical_devices() }.map_err(failed_to("find a device"))?;
    Ok(handles
        .into_iter()
        .enumerate()
        .map(|(number, handle)| Adapter::new(instance, number, handle))
        .collect())
}

/// The number of the best device that can be used, or failing that of the first.
pub fn best(adapters: &[Adapter]) -> usize {
    let rank = |adapter: &&Adapter| (adapter.offer.is_err(), adapter.kind);
    adapters.iter().min_by_key(rank).map_or(0, |adapter| adapter.number)
}

impl Adapter {
    fn new(instance: &Instance, number: usize, handle: vk::PhysicalDevice) -> Adapter {
        // SAFETY: the handle is of this instance.
        let (properties, memory) = unsafe {
            let instance = &instance.handle;
            (
                instance.get_physical_device_properties(handle),
                instance.get_physical_device_memory_properties(handle),
            )
        };
        let kind = KINDS.iter().position(|kind| kind.0 == properties.device_type).unwrap_or(KINDS.len() - 1);
        let heaps = memory.memory_heaps_as_slice().iter();
        let local = heaps.filter(|heap| heap.flags.contains(vk::MemoryHeapFlags::DEVICE_LOCAL));
        Adapter {
            handle,
            number,
            name: properties.device_name_as_c_str().unwrap_or_default().to_string_lossy().into_owned(),
            kind,
            version: properties.api_version,
            driver: properties.driver_version,
            memory_bytes: local.map(|heap| heap.size).max().unwrap_or(0),
            cache_id: properties.pipeline_cache_uuid,
            offer: match properties.api_version >= vk::API_VERSION_1_2 {
                true => offer(instance, handle, properties.api_version >= vk::API_VERSION_1_3, KINDS[kind].2),
                false => Err("its driver is older than Vulkan 1.2"),
            },
        }
    }
}

fn offer(
    instance: &Instance,
    handle: vk::PhysicalDevice,
    has_1_3: bool,
    occupancy: usize,
) -> Result<Offer, &'static str> {
    // SAFETY: the handle is of this instance.
    let extensions =
        unsafe { instance.handle.enumerate_device_extension_properties(handle) }.unwrap_or_default();
    let has_extension =
        |name: &CStr| extensions.iter().any(|each| each.extension_name_as_c_str() == Ok(name));
    let mut properties11 = vk::PhysicalDeviceVulkan11Properties::default();
    let mut properties12 = vk::PhysicalDeviceVulkan12Properties::default();
    let mut maintenance = vk::PhysicalDeviceMaintenance4Properties::default().max_buffer_size(u64::MAX);
    let mut properties =
        vk::PhysicalDeviceProperties2::default().push_next(&mut properties11).push_next(&mut properties12);
    let mut features11 = vk::PhysicalDeviceVulkan11Features::default();
    let mut features12 = vk::PhysicalDeviceVulkan12Features::default();
    let mut size_control = vk::PhysicalDeviceSubgroupSizeControlFeatures::default();
    let mut features =
        vk::PhysicalDeviceFeatures2::default().push_next(&mut features11).push_next(&mut features12);
    if has_1_3 || has_extension(khr::maintenance4::NAME) {
        properties = properties.push_next(&mut maintenance);
    }
    if has_1_3 || has_extension(ext::subgroup_size_control::NAME) {
        features = features.push_next(&mut size_control);
    }
    // SAFETY: the handle is of this instance, and the device's version or its extensions have these structures.
    let families = unsafe {
        instance.handle.get_physical_device_properties2(handle, &mut properties);
        instance.handle.get_physical_device_features2(handle, &mut features);
        instance.handle.get_physical_device_queue_family_properties(handle)
    };
    let (properties, features) = (properties.properties, features.features);
    let has = |flag: vk::Bool32| flag == vk::TRUE;

    if !has(features12.buffer_device_address) || !has(features12.timeline_semaphore) {
        return Err("it lacks buffer addresses or timeline semaphores");
    }
    // Long work on the graphics queue would freeze the desktop.
    let computing =
        families.iter().zip(0..).filter(|(family, _)| family.queue_flags.contains(vk::QueueFlags::COMPUTE));
    let queue = computing.min_by_key(|(family, _)| family.queue_flags.contains(vk::QueueFlags::GRAPHICS));
    let (_, queue_family) = queue.ok_or("it has no queue for computing")?;

    let sizes = properties.limits;
    let threads = sizes.max_compute_work_group_invocations.min(sizes.max_compute_work_group_size[0]);
    let (threads, subgroup) = (1 << threads.ilog2(), properties11.subgroup_size.max(1) as usize);
    let full_subgroups = has(size_control.compute_full_subgroups)
        && properties11.subgroup_supported_stages.contains(vk::ShaderStageFlags::COMPUTE);
    let small_cells = has(features11.storage_buffer16_bit_access)
        && has(features12.storage_buffer8_bit_access)
        && has(features.shader_int16)
        && has(features12.shader_int8);
    let has_matrices = has_extension(khr::cooperative_matrix::NAME)
        && full_subgroups
        && small_cells
        && has(features12.shader_float16)
        && has(features12.vulkan_memory_model);
    // Unless the widths are independent, a mode would have to be asked for all of them or none.
    let is_free = |independence| independence != vk::ShaderFloatControlsIndependence::NONE;
    let modes = |specials, subnormals, nearest_even| FloatModes {
        specials: has(specials),
        subnormals: has(subnormals) && is_free(properties12.denorm_behavior_independence),
        nearest_even: has(nearest_even) && is_free(properties12.rounding_mode_independence),
    };
    let modes_f16 = modes(
        properties12.shader_signed_zero_inf_nan_preserve_float16,
        properties12.shader_denorm_preserve_float16,
        properties12.shader_rounding_mode_rte_float16,
    );
    let modes_f64 = modes(
        properties12.shader_signed_zero_inf_nan_preserve_float64,
        properties12.shader_denorm_preserve_float64,
        properties12.shader_rounding_mode_rte_float64,
    );
    let is_software = properties.device_type == vk::PhysicalDeviceType::CPU;
    // Older ones end all loops after 65,535 rounds, without a word.
    let cuts_loops = properties12.driver_id == vk::DriverId::MESA_LLVMPIPE
        && vk::api_version_major(properties.driver_version) < 26;
    let largest = maintenance.max_buffer_size.min(properties11.max_memory_allocation_size);
    let limits = Limits {
        threads,
        shared_bytes: sizes.max_compute_shared_memory_size as usize,
        groups: sizes.max_compute_work_group_count[0] as usize,
        buffer_bytes: largest.min(isize::MAX as u64) as usize / ALIGNMENT * ALIGNMENT,
        subgroup,
        shuffles: full_subgroups
            && properties11.subgroup_supported_operations.contains(vk::SubgroupFeatureFlags::SHUFFLE)
            && has(features12.shader_subgroup_extended_types),
        small_cells,
        int64: has(features.shader_int64),
        float64: has(features.shader_float64),
        modes_f32: modes(
            properties12.shader_signed_zero_inf_nan_preserve_float32,
            properties12.shader_denorm_preserve_float32,
            properties12.shader_rounding_mode_rte_float32,
        ),
        modes_f64,
        // Some devices must have the same modes for both of these widths.
        halves: small_cells
            && has(features12.shader_float16)
            && modes_f16 == FloatModes::all(true)
            && (modes_f64 == modes_f16 || !has(features.shader_float64)),
        matrices: match has_matrices {
            true => matrices::shapes(instance, handle, has_extension(matrices::BFLOAT16)),
            false => Default::default(),
        },
        exact_division: is_software,
        unrolls: !is_software,
        naive: false,
        mapping: true,
        occupancy,
        wide: 1 << 31,
        work: (occupancy as u64) << 19,
        rounds: if cuts_loops { 65_000 } else { u64::MAX },
        patch: if properties.vendor_id == INTEL { 32 } else { 64 },
        tuned_terms: if is_software { f64::INFINITY } else { (1u64 << 28) as f64 },
    };
    let wanted = [(khr::portability_subset::NAME, true), (ext::subgroup_size_control::NAME, !has_1_3)];
    let extensions = wanted.into_iter().filter(|it| it.1 && has_extension(it.0)).map(|it| it.0).collect();
    Ok(Offer { limits, queue_family, extensions })
}

impl fmt::Display for Adapter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (major, minor) = (vk::api_version_major(self.version), vk::api_version_minor(self.version));
        let (Adapter { number, name, driver, .. }, gibibytes) =
            (self, self.memory_bytes as f64 / f64::from(1 << 30));
        write!(
            f,
            "vulkan:{number}  {name}: {}, Vulkan {major}.{minor}, driver {driver:#x}, {gibibytes:.1} GiB",
            KINDS[self.kind].1
        )?;
        let limits = match &self.offer {
            Ok(offer) => &offer.limits,
            Err(cause) => return write!(f, "\n  cannot be used: {cause}"),
        };
        let answer = |has: bool| if has { "yes" } else { "no" };
        let name = |&MatrixShape { m, n, k, factors: [a, b] }| format!("{m}x{n}x{k} of {a} by {b}");
        let matrices = Vec::from_iter(limits.matrices.iter().flatten().map(name)).join(" and ");
        let matrices = if limits.has_matrices() { &matrices } else { "no" };
        write!(
            f,
            "\n  f64: {}, native i64: {}, native f16: {}",
            answer(limits.float64),
            answer(limits.int64),
            answer(limits.halves)
        )?;
        write!(f, ", cooperative matrices: {matrices}, subgroup shuffles: {}", answer(limits.shuffles))?;
        let Limits { subgroup, threads, shared_bytes, .. } = limits;
        write!(
            f,
            "\n  subgroups of {subgroup}, groups of {threads}, {} KiB of shared memory",
            shared_bytes / 1024
        )
    }
}
