//! When each buffer is touched. Time counts the kernels in the order of their listing.

use std::collections::BTreeSet;
use std::ops::Range;

use einfach_kernels::ir::{Kernel, Let};

use super::draft::{Draft, buffer};

/// The body of a loop or a branch.
struct Scope {
    times: Range<usize>,
    outer: Option<usize>,
}

pub struct Lifetimes {
    /// For each buffer, the times of the kernels that touch it.
    pub touches: Vec<BTreeSet<usize>>,
    scopes: Vec<Scope>,
    /// For each time, the innermost scope around it.
    scope_at: Vec<Option<usize>>,
}

/// Visits every kernel, in the order of time.
pub fn each_kernel(kernels: &mut [Kernel], visit: &mut dyn FnMut(&mut Kernel)) {
    for kernel in kernels {
        visit(kernel);
        kernel.bodies_mut().into_iter().for_each(|body| each_kernel(body, visit));
    }
}

impl Lifetimes {
    pub fn of(draft: &mut Draft) -> Lifetimes {
        let touches = vec![BTreeSet::new(); draft.buffers.len()];
        let mut lifetimes = Lifetimes { touches, scopes: Vec::new(), scope_at: Vec::new() };
        lifetimes.record(&mut draft.kernels, None);
        lifetimes
    }

    fn record(&mut self, kernels: &mut [Kernel], scope: Option<usize>) {
        for kernel in kernels {
            let time = self.scope_at.len();
            self.scope_at.push(scope);
            kernel.visit_own_views(&mut |view, _| _ = self.touches[buffer(view)].insert(time));
            for body in kernel.bodies_mut() {
                let (inner, start) = (self.scopes.len(), self.scope_at.len());
                self.scopes.push(Scope { times: start..start, outer: scope });
                self.record(body, Some(inner));
                self.scopes[inner].times.end = self.scope_at.len();
            }
            // A device may read the cell again for each kernel of the body.
            if let Kernel::Let(Let { cell, .. }) = kernel {
                self.touches[buffer(cell)].insert(self.scope_at.len() - 1);
            }
        }
    }

    /// The times of the scopes around `time`, from the innermost.
    pub fn scopes_around(&self, time: usize) -> impl Iterator<Item = &Range<usize>> {
        std::iter::successors(self.scope_at[time], |&scope| self.scopes[scope].outer)
            .map(|scope| &self.scopes[scope].times)
    }

    /// The first and the last time at which a buffer's contents matter. One that enters or leaves a loop lives
    /// through all of it.
    pub fn span(&self, buffer: usize) -> Option<(usize, usize)> {
        let (&first, &last) = (self.touches[buffer].first()?, self.touches[buffer].last()?);
        let crossed =
            |time, other| self.scopes_around(time).take_while(move |scope| !scope.contains(&other)).last();
        Some((
            crossed(first, last).map_or(first, |scope| scope.start),
            crossed(last, first).map_or(last, |scope| scope.end - 1),
        ))
    }
}
