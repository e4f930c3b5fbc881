//! One thread's work on blocks of a product: its tables of offsets, its packed operands, and the patches.
//!
//! A slab of B is packed into panels and stays in the second-level cache while all rows of A pass by. Tables and
//! panels are kept from one block to the next, so small blocks cost little and threads can share work finely.

use std::ops::Range;
use std::slice;

use super::layout::{A, B, C, Layout, NEAR_STEP};
use super::machine::{Machine, ROW_GROUP};
use super::pack::{Side, Way};
use super::patch::Panel;
use super::walk::progression;
use crate::cpu::arithmetic::prefetch;
use crate::cpu::memory::LINE;

/// How many steps ahead B is prefetched. The processor's own prefetcher loses a B whose rows are far apart.
const AHEAD: isize = 12;
/// And how many bytes ahead, where it is streamed.
const ALONG_ROW: isize = 256;
/// About how many steps ahead C is prefetched along its rows. Where those have no more bytes than this, it is the next rows that are.
const C_AHEAD: usize = 64;
const NARROW_ROW: usize = 512;

/// The offsets of a block along one role, in the two arrays that have it: in place, and in their dense copies.
struct Tables<'a> {
    held: Range<usize>,
    in_place: [&'a mut [isize]; 2],
    dense: [&'a mut [isize]; 2],
}

impl Tables<'_> {
    /// From array `which` to its copy.
    fn side(&self, which: usize) -> Side<'_> {
        Side { from: &self.in_place[which][..self.held.len()], to: &self.dense[which][..self.held.len()] }
    }

    fn used(&self, which: usize, dense: bool) -> *const isize {
        if dense { self.dense[which].as_ptr() } else { self.in_place[which].as_ptr() }
    }
}

pub(super) struct Worker<'a> {
    layout: &'a Layout,
    machine: &'a Machine,
    clipped: &'a [usize],
    b_in_place: bool,
    /// In A and C.
    rows: Tables<'a>,
    /// In A and B.
    depth: Tables<'a>,
    /// In B and C.
    columns: Tables<'a>,
    /// The dense copies of A, B and C.
    dense: [*mut u8; 3],
    /// The matrix whose current slab is packed, or null.
    packed_b: *const u8,
}

/// The bytes of the tables, and of the copies of A, B and C.
fn sections(layout: &Layout, machine: &Machine) -> [usize; 4] {
    let Layout { slab, height, width, .. } = *layout;
    let padded = |len: usize| len.next_multiple_of(machine.lanes) + machine.lanes;
    let a = if layout.pack_a.is_some() { padded(height) * padded(slab) } else { 0 };
    let b = if layout.b_in_place && machine.free_masks {
        0
    } else {
        slab * width.next_multiple_of(machine.panel().min(width))
    };
    let c = if layout.buffer_c.is_some() { height * padded(width) } else { 0 };
    [4 * (slab + height + width) * size_of::<isize>(), a * machine.cell, b * machine.cell, c * machine.cell]
        .map(|bytes| bytes.next_multiple_of(LINE))
}

/// The private memory of a worker, in bytes.
pub(super) fn needs(layout: &Layout, machine: &Machine) -> usize {
    sections(layout, machine).iter().sum()
}

impl<'a> Worker<'a> {
    /// # Safety
    ///
    /// `memory` is aligned, meets the [`needs`], and is this worker's for as long as it lives.
    #[inline]
    pub unsafe fn new(
        layout: &'a Layout,
        machine: &'a Machine,
        clipped: &'a [usize],
        memory: *mut u8,
    ) -> Self {
        let [tables, a, b, _] = sections(layout, machine);
        // SAFETY: the caller's promise; any bits are an offset.
        let mut entries =
            unsafe { slice::from_raw_parts_mut(memory.cast::<isize>(), tables / size_of::<isize>()) };
        let mut role = |len: usize| {
            let mut table = || entries.split_off_mut(..len).expect("there is room for the tables");
            Tables { held: 0..0, in_place: [table(), table()], dense: [table(), table()] }
        };
        let (rows, depth, columns) = (role(layout.height), role(layout.slab), role(layout.width));
        let dense = [tables, tables + a, tables + a + b].map(|offset| memory.wrapping_add(offset));
        let (b_in_place, packed_b) = (layout.b_in_place, std::ptr::null());
        Worker { layout, machine, clipped, b_in_place, rows, depth, columns, dense, packed_b }
    }

    /// The bytes from one line of a dense copy to the next. An odd number of vectors keeps lines out of each other's
    /// cache sets.
    fn line(&self, cells: usize) -> usize {
        let Machine { cell, lanes, .. } = *self.machine;
        (cells.div_ceil(lanes) | 1) * lanes * cell
    }

    /// The steps in bytes along the rows and the depth of packed A.
    fn a_steps(&self) -> [isize; 2] {
        let cell = self.machine.cell;
        match self.layout.pack_a {
            Some(packing) if packing.along_first => [cell, self.line(self.layout.height)],
            _ => [self.line(self.layout.slab), cell],
        }
        .map(|step| step as isize)
    }

    /// The columns of a panel of packed B.
    fn panel(&self) -> usize {
        self.machine.panel().min(self.layout.width)
    }

    /// Turns to at most `layout.height` rows.
    #[inline]
    pub fn select_rows(&mut self, rows: Range<usize>) {
        if self.rows.held == rows {
            return;
        }
        let (layout, len) = (self.layout, rows.len());
        layout.a_rows.fill(rows.start, self.clipped, &mut self.rows.in_place[0][..len]);
        layout.c_rows.fill(rows.start, self.clipped, &mut self.rows.in_place[1][..len]);
        if layout.pack_a.is_some() {
            progression(0, self.a_steps()[0], &mut self.rows.dense[0][..len]);
        }
        if layout.buffer_c.is_some() {
            progression(0, self.line(layout.width) as isize, &mut self.rows.dense[1][..len]);
        }
        self.rows.held = rows;
    }

    /// Turns to a depth of at most `layout.slab`.
    #[inline]
    pub fn select_depth(&mut self, depth: Range<usize>) {
        if self.depth.held == depth {
            return;
        }
        let (layout, len) = (self.layout, depth.len());
        layout.a_depth.fill(depth.start, self.clipped, &mut self.depth.in_place[0][..len]);
        if layout.pack_a.is_some() {
            progression(0, self.a_steps()[1], &mut self.depth.dense[0][..len]);
        }
        if !self.b_in_place {
            layout.b_depth.fill(depth.start, self.clipped, &mut self.depth.in_place[1][..len]);
            progression(0, (self.panel() * self.machine.cell) as isize, &mut self.depth.dense[1][..len]);
        }
        (self.depth.held, self.packed_b) = (depth, std::ptr::null());
    }

    /// Turns to at most `layout.width` columns, from the start of a vector.
    #[inline]
    pub fn select_columns(&mut self, columns: Range<usize>) {
        if self.columns.held == columns {
            return;
        }
        let (layout, len, cell, panel) = (self.layout, columns.len(), self.machine.cell, self.panel());
        // Without masks, a last vector that is partly filled would be read past its end.
        let is_whole = self.machine.free_masks || len.is_multiple_of(self.machine.lanes);
        if self.b_in_place != (layout.b_in_place && is_whole) {
            (self.b_in_place, self.depth.held) = (!self.b_in_place, 0..0);
        }
        layout.c_columns.fill(columns.start, self.clipped, &mut self.columns.in_place[1][..len]);
        if layout.buffer_c.is_some() {
            progression(0, cell as isize, &mut self.columns.dense[1][..len]);
        }
        if !self.b_in_place {
            layout.b_columns.fill(columns.start, self.clipped, &mut self.columns.in_place[0][..len]);
            for (at, table) in self.columns.dense[0][..len].chunks_mut(panel).enumerate() {
                progression((at * panel * layout.slab * cell) as isize, cell as isize, table);
            }
            // Stale lanes are never stored, but subnormal ones would slow the arithmetic down.
            if !is_whole {
                let bytes = panel * layout.slab * cell;
                // SAFETY: `sections` has room for whole panels, and the worker's memory is its own.
                unsafe { self.dense[B].add((len - 1) / panel * bytes).write_bytes(0, bytes) };
            }
        }
        (self.columns.held, self.packed_b) = (columns, std::ptr::null());
    }

    /// Computes the selected block, of which the rows and the columns are not empty.
    ///
    /// # Safety
    ///
    /// The processor has the machine's instructions, and the selected points lead from `matrices` to cells of A,
    /// B and C. No other thread touches those of C.
    #[inline]
    pub unsafe fn multiply(&mut self, matrices: [*mut u8; 3], accumulate: bool, is_triangle: bool) {
        let (layout, machine) = (self.layout, self.machine);
        // SAFETY: the caller's promise covers the tables in place, and `sections` those of the copies.
        unsafe {
            if !self.b_in_place && self.packed_b != matrices[B] {
                self.pack_b(matrices[B]);
            }
            if let Some(packing) = layout.pack_a {
                let (rows, depth) = (self.rows.side(0), self.depth.side(0));
                let (outer, inner) = if packing.along_first { (depth, rows) } else { (rows, depth) };
                machine.copy_from(layout.dtypes[A])(
                    matrices[A],
                    self.dense[A],
                    outer,
                    inner,
                    packing.way,
                    layout.partners[A],
                );
            }
            let Some(packing) = layout.buffer_c else {
                return self.patches(matrices, accumulate, is_triangle);
            };
            let (copy, rows, columns) =
                (machine.copy_from(layout.dtypes[C]), self.rows.side(1), self.columns.side(1));
            if accumulate {
                copy(matrices[C], self.dense[C], rows, columns, packing.way, 0);
            }
            self.patches([matrices[A], matrices[B], self.dense[C]], accumulate, is_triangle);
            let (rows, columns) = (rows.reversed(), columns.reversed());
            match packing.way {
                Way::Transposed { .. } => {
                    copy(self.dense[C], matrices[C], columns, rows, Way::Transposed { period: 1 }, 0)
                }
                way => copy(self.dense[C], matrices[C], rows, columns, way, 0),
            }
        }
    }

    unsafe fn pack_b(&mut self, b: *const u8) {
        let (depth, columns) = (self.depth.side(1), self.columns.side(0));
        // SAFETY: as for `multiply`. Panels hold whole vectors.
        unsafe {
            self.machine.copy_from(self.layout.dtypes[B])(
                b,
                self.dense[B],
                depth,
                columns,
                self.layout.pack_b.way,
                self.layout.partners[B],
            );
        }
        self.packed_b = b;
    }

    #[inline(always)]
    unsafe fn patches(&self, [a, b, c]: [*mut u8; 3], accumulate: bool, is_triangle: bool) {
        let (layout, machine) = (self.layout, self.machine);
        let (rows, columns) = (self.rows.held.len(), self.columns.held.len());
        let (a_dense, c_dense) = (layout.pack_a.is_some(), layout.buffer_c.is_some());
        let (b, b_step, b_column) = if self.b_in_place {
            let step = layout.b_depth.step();
            let first =
                self.depth.held.start as isize * step + (self.columns.held.start * machine.cell) as isize;
            (b.wrapping_offset(first), step, machine.cell)
        } else {
            (self.dense[B], (self.panel() * machine.cell) as isize, layout.slab * machine.cell)
        };
        let mut panel = Panel {
            a: if a_dense { self.dense[A] } else { a },
            a_rows: self.rows.used(0, a_dense),
            a_depth: self.depth.used(0, a_dense),
            depth: self.depth.held.len(),
            b,
            b_step,
            ahead: 0,
            c,
            c_rows: self.rows.used(1, c_dense),
            c_columns: std::ptr::null(),
            last_lanes: 0,
            accumulate,
        };
        let (panel_bytes, mut top) = (machine.panel() * machine.cell, 0);
        let c_ahead = match columns * machine.cell {
            _ if !layout.fetches_c => None,
            ..=NARROW_ROW => Some(layout.c_rows.step().wrapping_mul(ROW_GROUP as isize)),
            _ => Some((C_AHEAD / panel.depth.max(1)).min(4) as isize * panel_bytes as isize),
        };
        let is_far = b_step.unsigned_abs() > NEAR_STEP.max(panel_bytes);
        while top < rows {
            let (end, mut column) = (rows.min(top + ROW_GROUP), 0);
            let diagonal = (self.rows.held.start + end).saturating_sub(self.columns.held.start);
            let columns =
                if is_triangle { columns.min(diagonal.next_multiple_of(machine.lanes)) } else { columns };
            while column < columns {
                let last = machine.panel().min(columns - column) - 1;
                panel.b = b.wrapping_add(column * b_column);
                panel.c_columns = self.columns.used(1, c_dense).wrapping_add(column);
                panel.last_lanes = (last & (machine.lanes - 1)) + 1;
                let patches = machine.patches[last >> machine.lanes.trailing_zeros()];
                let mut row = top;
                while row < end {
                    let fitting = patches.iter().find(|patch| patch.0 >= end - row);
                    let &(height, patch) = fitting.unwrap_or(&patches[patches.len() - 1]);
                    // An earlier patch has fetched this panel, so the last one fetches the next.
                    let is_last = is_far && row > 0 && row + height >= end;
                    panel.ahead = match is_last {
                        _ if layout.streams_b && self.b_in_place => ALONG_ROW,
                        true => panel_bytes as isize,
                        false => b_step.wrapping_mul(AHEAD),
                    };
                    if let Some(ahead) = c_ahead {
                        let first = c.wrapping_offset(self.columns.in_place[1][column].wrapping_add(ahead));
                        for &offset in &self.rows.in_place[1][row..end.min(row + height)] {
                            for line in (0..panel_bytes).step_by(LINE) {
                                prefetch(first.wrapping_offset(offset).wrapping_add(line + LINE - 1));
                            }
                        }
                    }
                    // SAFETY: the tables cover these rows and columns.
                    unsafe { patch(&panel, row, height.min(end - row)) };
                    row += height;
                }
                column += last + 1;
            }
            top = end;
        }
    }
}
