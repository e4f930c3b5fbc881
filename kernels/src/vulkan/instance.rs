//! The connection to the Vulkan loader, and to the validation layer.

use std::env;
use std::ffi::c_void;
use std::path::Path;
use std::sync::{Arc, LazyLock, Mutex};

use ash::{Entry, ext, khr, vk};

use super::{failed_to, lock};
use crate::Error;

/// What the validation layer has said.
pub type Messages = Arc<Mutex<Vec<String>>>;

pub struct Instance {
    pub entry: &'static Entry,
    pub handle: ash::Instance,
    messenger: Option<vk::DebugUtilsMessengerEXT>,
    pub messages: Messages,
}

/// On macOS the search for libraries covers neither Homebrew's folder nor the SDK's, and MoltenVK works without a loader.
fn load() -> Result<Entry, ash::LoadingError> {
    let sdk = env::var_os("VULKAN_SDK").map(|sdk| Path::new(&sdk).join("lib"));
    let folders =
        Vec::from_iter(sdk.into_iter().chain(["/opt/homebrew/lib", "/usr/local/lib"].map(Into::into)));
    let names = ["libvulkan.1.dylib", "libMoltenVK.dylib"].into_iter().filter(|_| cfg!(target_os = "macos"));
    let mut paths = names.flat_map(|name| folders.iter().map(move |folder| folder.join(name)));
    // SAFETY: these are the system's own Vulkan libraries, and none is ever unloaded.
    unsafe {
        Entry::load().or_else(|missing| paths.find_map(|path| Entry::load_from(path).ok()).ok_or(missing))
    }
}

impl Instance {
    pub fn new(validate: bool) -> Result<Instance, Error> {
        static ENTRY: LazyLock<Result<Entry, ash::LoadingError>> = LazyLock::new(load);
        let entry = ENTRY.as_ref().map_err(|cause| {
            Error::Device(format!("the Vulkan loader, which comes with a GPU's driver, is missing: {cause}"))
        })?;
        // SAFETY: the call takes nothing that could be invalid.
        let offered =
            unsafe { entry.enumerate_instance_extension_properties(None) }.map_err(failed_to("start"))?;
        let (mut extensions, mut layers, mut flags) =
            (Vec::new(), Vec::new(), vk::InstanceCreateFlags::empty());
        if offered.iter().any(|each| each.extension_name_as_c_str() == Ok(khr::portability_enumeration::NAME))
        {
            extensions.push(khr::portability_enumeration::NAME.as_ptr());
            flags |= vk::InstanceCreateFlags::ENUMERATE_PORTABILITY_KHR;
        }
        if validate {
            extensions.push(ext::debug_utils::NAME.as_ptr());
            layers.push(c"VK_LAYER_KHRONOS_validation".as_ptr());
        }
        let application =
            vk::ApplicationInfo::default().engine_name(c"einfach").api_version(vk::API_VERSION_1_3);
        let info = vk::InstanceCreateInfo::default()
            .flags(flags)
            .application_info(&application)
            .enabled_extension_names(&extensions)
            .enabled_layer_names(&layers);
        // SAFETY: all that `info` points to lives until the call returns.
        let handle = unsafe { entry.create_instance(&info, None) }.map_err(failed_to("start"))?;
        let mut instance = Instance { entry, handle, messenger: None, messages: Messages::default() };
        if validate {
            use vk::{DebugUtilsMessageSeverityFlagsEXT as Severity, DebugUtilsMessageTypeFlagsEXT as Kind};
            let info = vk::DebugUtilsMessengerCreateInfoEXT::default()
                .message_severity(Severity::WARNING | Severity::ERROR)
                .message_type(Kind::VALIDATION | Kind::PERFORMANCE)
                .pfn_user_callback(Some(listen))
                .user_data(Arc::as_ptr(&instance.messages).cast_mut().cast());
            // SAFETY: the instance holds the messages until after it has destroyed the messenger.
            let messenger = unsafe { instance.debug_utils().create_debug_utils_messenger(&info, None) };
            instance.messenger = Some(messenger.map_err(failed_to("listen to the validation layer"))?);
        }
        Ok(instance)
    }

    /// An error if the validation layer has spoken.
    pub fn check(&self) -> Result<(), Error> {
        let first = lock(&self.messages).first().cloned();
        first.map_or(Ok(()), |message| {
            Err(Error::Device(format!("the Vulkan validation layer says: {message}")))
        })
    }

    fn debug_utils(&self) -> ext::debug_utils::Instance {
        ext::debug_utils::Instance::new(self.entry, &self.handle)
    }
}

impl Drop for Instance {
    fn drop(&mut self) {
        // SAFETY: a context destroys its device before its instance.
        unsafe {
            if let Some(messenger) = self.messenger {
                self.debug_utils().destroy_debug_utils_messenger(messenger, None);
            }
            self.handle.destroy_instance(None);
        }
    }
}

/// Prints a message too, since no call is left to return one about a leak.
unsafe extern "system" fn listen(
    _: vk::DebugUtilsMessageSeverityFlagsEXT,
    _: vk::DebugUtilsMessageTypeFlagsEXT,
    data: *const vk::DebugUtilsMessengerCallbackDataEXT<'_>,
    messages: *mut c_void,
) -> vk::Bool32 {
    // SAFETY: the layer passes valid data, and the pointer that the messenger was made with.
    let (text, messages) = unsafe { ((*data).message_as_c_str(), &*messages.cast::<Mutex<Vec<String>>>()) };
    let text = text.unwrap_or_default().to_string_lossy().into_owned();
    eprintln!("Vulkan validation: {text}");
    lock(messages).push(text);
    vk::FALSE
}
