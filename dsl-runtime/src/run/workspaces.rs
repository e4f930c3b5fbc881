//! Keeping workspaces between runs.

use std::sync::Mutex;

use einfach_kernels::{Device, Executable, Workspace};

use crate::memo::lock;

/// Workspaces that wait for the next run, one for each thread that has run at the same time as the others.
#[derive(Default)]
pub(crate) struct Workspaces(Mutex<Vec<(Device, Workspace)>>);

impl Workspaces {
    pub fn take(&self, executable: &Executable) -> Result<Workspace, einfach_kernels::Error> {
        let spare = lock(&self.0).pop();
        let fits = |(device, spare): &(Device, Workspace)| {
            device == executable.device() && spare.size() >= executable.workspace_size()
        };
        spare.filter(fits).map_or_else(|| executable.workspace(), |spare| Ok(spare.1))
    }

    pub fn clear(&self) {
        lock(&self.0).clear();
    }

    pub fn give_back(&self, executable: &Executable, workspace: Workspace) {
        lock(&self.0).push((executable.device().clone(), workspace));
    }
}
