//! Products of an array with itself, such as `XᵀX`. Half of the result is computed, and the other half is its mirror.

use super::layout::Layout;
use super::transfer::{TO, moved};
use crate::ir::{Affine, Bound, Nest, Product, Store, Term};

/// Below these, copying half of the result takes about as long as computing it.
const SHALLOWEST: usize = 64;
const FEWEST_ROWS: usize = 96;

/// If exchanging rows and columns exchanges the operands, the nest that fills the cells whose column is past their row.
/// The product has no conditions.
pub(super) fn mirror(product: &Product, layout: &Layout) -> Option<Nest> {
    let ([row], [column]) = (&layout.roles.rows[..], &layout.roles.columns[..]) else { return None };
    let mut exchanged = Affine::identity(product.loops.len());
    exchanged.swap(row.index, column.index);
    let is_symmetric =
        row.extent == column.extent && product.operands[0].composed(&exchanged) == product.operands[1];
    if !is_symmetric || product.accumulate || row.extent < FEWEST_ROWS || layout.sizes()[1] < SHALLOWEST {
        return None;
    }
    let (access, mut term) = (moved(&product.result, TO), Term::default());
    let value = term.read(0, access.view.dtype);
    let past =
        Bound { index: Affine::of_loop(column.index) - Affine::of_loop(row.index) + -1, size: row.extent };
    Some(Nest {
        loops: product.loops[..product.kept].to_vec(),
        kept: product.kept,
        // It reads only cells that it does not write.
        reads: vec![access.composed(&exchanged)],
        bounds: vec![past],
        term,
        stores: vec![Store { access, value, fold: None, accumulate: false }],
    })
}
