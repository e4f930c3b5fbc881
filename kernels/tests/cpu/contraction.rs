//! Dense products from a short notation.

use einfach_kernels::DType;
use einfach_kernels::ir::{Access, Affine, Fold, Kernel, Place, Plan, Product, View};

/// The product of two inputs into one output, such as `contraction("ij;jk=>ik", "i=2 j=3 k=4", ..)`.
///
/// With commas between the axes, an index may be a sum, followed by the size of its axis: `2y+u-1:28`.
pub fn contraction(spec: &str, sizes: &str, dtype: DType, fold: Fold) -> Product {
    let (operands, result) = spec.split_once("=>").unwrap();
    let (first, second) = operands.split_once(';').unwrap();
    let mut labels: Vec<char> = Vec::new();
    for label in result.chars().chain(operands.chars()).filter(char::is_ascii_alphabetic) {
        labels.extend((!labels.contains(&label)).then_some(label));
    }
    let extent = |label: char| -> usize {
        let entry = sizes.split(' ').find(|entry| entry.split('=').next().unwrap().contains(label));
        entry.unwrap().split_once('=').unwrap().1.parse().unwrap()
    };
    let term = |text: &str| match text.chars().last().filter(char::is_ascii_alphabetic) {
        None => Affine::constant(text.parse().unwrap()),
        Some(label) => {
            let digits = &text[..text.len() - 1];
            let factor = digits.parse().unwrap_or(if digits == "-" { -1 } else { 1 });
            Affine::of_loop(labels.iter().position(|&known| known == label).unwrap()) * factor
        }
    };
    let axis = |text: &str| match text.split_once(':') {
        None => (term(text), extent(text.chars().next().unwrap())),
        Some((sum, size)) => (
            sum.replace('-', "+-").split('+').map(term).fold(Affine::default(), |a, b| a + b),
            size.parse().unwrap(),
        ),
    };
    let access = |text: &str, place: Place| {
        let axes = text.split(if text.contains(',') { "," } else { "" }).filter(|axis| !axis.is_empty());
        let (index, dims): (Vec<Affine>, Vec<usize>) = axes.map(axis).unzip();
        Access { view: View::dense(place, 0, dtype, &dims), index }
    };
    Product {
        loops: labels.iter().map(|&label| extent(label).into()).collect(),
        kept: labels.iter().filter(|&&label| result.contains(label)).count(),
        operands: [access(first, Place::Input(0)), access(second, Place::Input(1))],
        bounds: Vec::new(),
        fold,
        result: access(result, Place::Output(0)),
        accumulate: false,
        epilogue: None,
        transient: false,
    }
}

/// The plan of such a product alone.
pub fn plan(product: Product) -> Plan {
    let bytes = |access: &Access| access.view.cells() * access.view.dtype.size();
    let (inputs, outputs) = (product.operands.iter().map(bytes).collect(), vec![bytes(&product.result)]);
    Plan { inputs, outputs, kernels: vec![Kernel::Product(Box::new(product))], ..Plan::default() }
}
