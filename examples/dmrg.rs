//! The ground state of a Heisenberg chain by two-site DMRG, checked against exact diagonalisation.

use einfach::linalg::{eigh, qr_by, svd_by};
use einfach::prelude::*;
use einfach::{Result, ndarray::Array4};

const SITES: usize = 12;
const BOND: usize = 48;

/// The Hamiltonian as a chain of this tensor: its left and right bonds, and the spin after and before.
fn site_operator() -> Tensor {
    let [same, up, down, z] =
        [[1.0, 0.0, 0.0, 1.0], [0.0, 1.0, 0.0, 0.0], [0.0, 0.0, 1.0, 0.0], [0.5, 0.0, 0.0, -0.5]];
    wrap(Array4::from_shape_fn((5, 5, 2, 2), |(left, right, s, t)| match (left, right) {
        (0, 0..4) => [same, up, down, z][right][2 * s + t],
        (1.., 4) => [0.5, 0.5, 1.0, 1.0][left - 1] * [down, up, z, same][left - 1][2 * s + t],
        _ => 0.0f64,
    }))
}

/// The lowest eigenvalue of `apply` in the Krylov space of `start`, and its vector.
fn lowest(start: &Tensor, steps: usize, apply: impl Fn(Tensor) -> Tensor) -> Result<(f64, Tensor)> {
    let shape = start.shape()?;
    let (steps, nothing) =
        (steps.min(shape.cells()), zeros([steps.min(shape.cells()), shape.cells()], DType::F64));
    let start = (start.reshape([shape.cells()]), nothing);
    let ((_, basis), images) = scan(start, range(steps).rebatch(), |(next, basis), step| {
        let rest = |v: Tensor| &v - einsum("k, i; k, j; j => i", (&basis, &basis, &v));
        let unit = |v: Tensor| &v / maximum(l2_norm("i =>", &v), 1e-300);
        let v = unit(rest(unit(rest(next))));
        let image = apply(v.reshape(&shape)).reshape([shape.cells()]);
        ((image.clone(), put("[k], i; ; i", basis, step, v)), image)
    });
    let (values, vectors) = eigh(einsum("k, i; l | i => k, l", (&basis, images)));
    let (value, vector) =
        (values.slice(s![0]), einsum("k, 0; k, i => i", (vectors, basis)).reshape(shape)).eval()?;
    Ok((value.item()?, vector))
}

fn main() -> Result<()> {
    let w = site_operator();
    let end = |channel: usize| equal(range(5), channel).cast(DType::F64).reshape([1, 5, 1]);
    let grown_left = |l: &Tensor, a: &Tensor| einsum("avb;asc;vwst;btd=>cwd", (l, a, &w, a)).eval();
    let grown_right = |r: &Tensor, a: &Tensor| einsum("cwd;asc;vwst;btd=>avb", (r, a, &w, a)).eval();
    let (mut left, mut right) = (vec![end(0); SITES], vec![end(4); SITES]);
    let mut state = vec![ones([1, 2, 1], DType::F64); SITES];
    for site in (0..SITES).rev() {
        let drawn = normal(Key::new(site as u64), [1, 2, 1], DType::F64);
        state[site] = qr_by("l, s, r => k, s, r; l, k", drawn).0.eval()?;
        if site > 0 {
            right[site - 1] = grown_right(&right[site], &state[site])?;
        }
    }

    let mut energy = 0.0;
    for sweep in 0..8 {
        for step in 0..SITES - 1 {
            let (at, pair) = (if sweep % 2 == 0 { step } else { SITES - 2 - step }, |a, b| {
                einsum("lsm;mtr=>lstr", (a, b))
            });
            let apply = |x| einsum("avb;vwsp;wxtq;cxd;bpqd=>astc", (&left[at], &w, &w, &right[at + 1], x));
            let best;
            (energy, best) = lowest(&pair(&state[at], &state[at + 1]), 8, apply)?;
            let (u, values, vh) = svd_by(format!("l, s, t, r => l, s, k:{BOND}; k, t, r"), best);
            if sweep % 2 == 0 {
                (state[at], state[at + 1]) = (u, einsum("k;ktr=>ktr", (values, vh))).eval()?;
                left[at + 1] = grown_left(&left[at], &state[at])?;
            } else {
                (state[at], state[at + 1]) = (u * values, vh).eval()?;
                right[at] = grown_right(&right[at + 1], &state[at + 1])?;
            }
        }
        println!("sweep {sweep}: {energy:.10}");
    }

    // Two spins have the energy of their exchange, over 2, less a quarter.
    let bond = |x: &Tensor, at: usize| {
        einsum(format!("(l:{}, s:2, t:2, r) => (l, t, s, r)", 1 << at), x) / 2 - x / 4
    };
    let start = normal(Key::new(0), [1 << SITES], DType::F64);
    let (exact, _) = lowest(&start, 80, |x| (0..SITES - 1).map(|at| bond(&x, at)).sum())?;
    println!("exact:   {exact:.10}");
    assert!((energy - exact).abs() < 1e-8);
    Ok(())
}
