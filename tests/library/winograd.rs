//! Windows of 3 × 3 taps with many channels, which take fewer products than they have terms.

use einfach::prelude::*;

const CHANNELS: [usize; 2] = [96, 112];

/// The result and both gradients by plain loops. Only the first and the last of their last axis are complete.
fn direct(
    x: &[f32],
    w: &[f32],
    seed: &[f32],
    [rows, columns]: [usize; 2],
    dilation: usize,
    pad: usize,
) -> [Vec<f64>; 3] {
    let ([inner, outer], [height, width]) =
        (CHANNELS, [rows, columns].map(|size| size + 2 * pad - 2 * dilation));
    let is_edge = |at: usize, size: usize| at == 0 || at == size - 1;
    let cells = Vec::from_iter(
        (0..inner * outer).filter(|cell| is_edge(cell % outer, outer) || is_edge(cell / outer, inner)),
    );
    let mut results = [seed, x, w].map(|array| vec![0.0; array.len()]);
    for (position, tap) in (0..height * width).flat_map(|position| (0..9).map(move |tap| (position, tap))) {
        let [row, column] = [(position / width, tap / 3), (position % width, tap % 3)]
            .map(|(at, tap)| (at + tap * dilation).wrapping_sub(pad));
        for &cell in cells.iter().filter(|_| row < rows && column < columns) {
            let (at_y, at_x, at_w) = (
                position * outer + cell % outer,
                (row * columns + column) * inner + cell / outer,
                tap * inner * outer + cell,
            );
            let [seed, x, w] = [seed[at_y], x[at_x], w[at_w]].map(f64::from);
            results[0][at_y] += x * w;
            results[1][at_x] += seed * w;
            results[2][at_w] += seed * x;
        }
    }
    results
}

#[test]
fn windows_and_their_gradients_give_the_direct_sums() {
    let cases = [
        ("y=+u, x=+v, i; u, v, i, o => y, x, o", [24, 32], 1, 1, None),
        ("y<+u, x<+v, i; u, v, i, o => y, x, o", [27, 33], 1, 0, None),
        ("y=+2*u, x=+2*v, i; u, v, i, o => y, x, o", [31, 28], 2, 2, None),
        ("y=+u, x=+v, i; u, v, i, o => y, x, o", [24, 32], 1, 1, Some(f32::INFINITY)),
        ("y=+u, x=+v, i; u, v, i, o => y, x, o", [24, 32], 1, 1, Some(f32::NAN)),
    ];
    for (spec, size @ [rows, columns], dilation, pad, special) in cases {
        let draw = |seed, dims: &[usize]| {
            uniform(Key::new(seed), dims, -1.0..1.0, DType::F32).to_vec::<f32>().unwrap()
        };
        let [height, width] = size.map(|size| size + 2 * pad - 2 * dilation);
        let dims = [
            vec![rows, columns, CHANNELS[0]],
            vec![3, 3, CHANNELS[0], CHANNELS[1]],
            vec![height, width, CHANNELS[1]],
        ];
        let mut cells = [0, 1, 2].map(|array| draw(array as u64, &dims[array]));
        cells[0][(5 * columns + 5) * CHANNELS[0]] = special.unwrap_or(0.5);
        let arguments =
            Vec::from_iter((0..3).map(|array| Tensor::from_vec(cells[array].clone(), &dims[array][..])));
        let layer = jit(move |arguments: Vec<Tensor>| {
            let y = einsum(spec, &arguments[..2]);
            let (by_x, by_w) = y.vjp((&arguments[0], &arguments[1]), &arguments[2]);
            vec![y, by_x, by_w]
        })
        .with_options(einfach::Options::new().portable(true));
        let stages = layer.program(&arguments).unwrap().explain();
        assert_eq!(stages.rsplit("== kernels ==").next().unwrap().matches("\nif ").count(), 3, "{stages}");
        let expected = direct(&cells[0], &cells[1], &cells[2], size, dilation, pad);
        for (found, expected) in layer.call(arguments).unwrap().iter().zip(expected) {
            let channels = *found.shape().unwrap().dims().last().unwrap();
            let pairs = found.to_vec::<f32>().unwrap().into_iter().map(f64::from).zip(expected).enumerate();
            for (_, (found, expected)) in pairs.filter(|(at, _)| (at + 1) % channels < 2) {
                let is_same = found == expected || found.is_nan() && expected.is_nan();
                assert!(
                    is_same || (found - expected).abs() < 3e-4,
                    "{spec} with {special:?}: {found} is not {expected}"
                );
            }
        }
    }
}
