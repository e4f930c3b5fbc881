//! The cooperative matrices that a device offers.

use std::ffi::{CStr, c_void};

use ash::{khr, vk};

use super::instance::Instance;
use super::limits::{FACTORS, MatrixShape};
use crate::DType;

/// This extension is newer than `ash`. Its one number stands for its structure and for its type of component.
pub const BFLOAT16: &CStr = c"VK_KHR_shader_bfloat16";
const BFLOAT16_NUMBER: i32 = 1_000_141_000;

/// `VkPhysicalDeviceShaderBfloat16FeaturesKHR`.
#[repr(C)]
pub struct Bfloat16Features {
    structure: vk::StructureType,
    next: *mut c_void,
    has_type: vk::Bool32,
    has_dot_product: vk::Bool32,
    has_matrices: vk::Bool32,
}

// SAFETY: it has the layout of the specification's structure, which extends this one.
unsafe impl vk::ExtendsPhysicalDeviceFeatures2 for Bfloat16Features {}
// SAFETY: as above.
unsafe impl vk::ExtendsDeviceCreateInfo for Bfloat16Features {}

impl Bfloat16Features {
    pub fn with_matrices(has_matrices: bool) -> Bfloat16Features {
        Bfloat16Features {
            structure: vk::StructureType::from_raw(BFLOAT16_NUMBER),
            next: std::ptr::null_mut(),
            has_type: has_matrices.into(),
            has_dot_product: vk::FALSE,
            has_matrices: has_matrices.into(),
        }
    }
}

fn component(dtype: DType) -> vk::ComponentTypeKHR {
    match dtype {
        DType::F16 => vk::ComponentTypeKHR::FLOAT16,
        DType::BF16 => vk::ComponentTypeKHR::from_raw(BFLOAT16_NUMBER),
        DType::I8 => vk::ComponentTypeKHR::SINT8,
        DType::U8 => vk::ComponentTypeKHR::UINT8,
        DType::I32 => vk::ComponentTypeKHR::SINT32,
        DType::U32 => vk::ComponentTypeKHR::UINT32,
        _ => vk::ComponentTypeKHR::FLOAT32,
    }
}

/// The largest shape for each of the [`FACTORS`], of a device with the extension for matrices, and perhaps with [`BFLOAT16`].
pub fn shapes(
    instance: &Instance,
    handle: vk::PhysicalDevice,
    has_bfloat16: bool,
) -> [Option<MatrixShape>; FACTORS.len()] {
    let mut feature = vk::PhysicalDeviceCooperativeMatrixFeaturesKHR::default();
    let mut bfloat16 = Bfloat16Features::with_matrices(false);
    let mut features = vk::PhysicalDeviceFeatures2::default().push_next(&mut feature);
    if has_bfloat16 {
        features = features.push_next(&mut bfloat16);
    }
    let extension = khr::cooperative_matrix::Instance::new(instance.entry, &instance.handle);
    // SAFETY: the handle is of this instance, and the device has the extensions.
    let offered = unsafe {
        instance.handle.get_physical_device_features2(handle, &mut features);
        extension.get_physical_device_cooperative_matrix_properties(handle).unwrap_or_default()
    };
    FACTORS.map(|factors| {
        let shape = |each: &vk::CooperativeMatrixPropertiesKHR| {
            let [m, n, k] = [each.m_size, each.n_size, each.k_size].map(|size| size as usize);
            let shape = MatrixShape { m, n, k, factors };
            let wanted = [factors[0], factors[1], shape.sum(), shape.sum()].map(component);
            let is_usable = [each.a_type, each.b_type, each.c_type, each.result_type] == wanted
                && each.scope == vk::ScopeKHR::SUBGROUP
                && each.saturating_accumulation == vk::FALSE
                && [m, n, k].iter().all(|size| size.is_multiple_of(8));
            is_usable.then_some(shape)
        };
        let has_type =
            factors[0] != DType::BF16 || [bfloat16.has_type, bfloat16.has_matrices] == [vk::TRUE; 2];
        let largest = offered.iter().filter_map(shape).max_by_key(|shape| shape.m * shape.n * shape.k);
        largest.filter(|_| feature.cooperative_matrix == vk::TRUE && has_type)
    })
}
