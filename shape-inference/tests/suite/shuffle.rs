//! The order in which operations are written never matters, and a solution satisfies every operation.

use einfach_shape_inference::{Bindings, Kind, Shape, ShapeRules, Spec};
use proptest::test_runner::TestRng;

use crate::graph::{Graph, Op, below, seeded};

const SHAPES: [&str; 12] = ["", "1", "4", "4", "2,4", "1,4", "3|4", "3|4", "3|2,4", "3|1", "4->4", "4->2,4"];
const DIMS: [&[usize]; 5] = [&[4], &[4], &[4, 4], &[3, 4], &[2, 4, 4]];
const DECLARATIONS: [&str; 7] = ["...|4", "c", "t|d", "4->4", "...|...,4", "_|...", "...|(a:2,b)"];
const SPECS: [&str; 14] = [
    "...|... => ...|0",
    "...|...,d => ...|...,0",
    "...|...->... => ...|...->...",
    "...|d => ...|k:2,d",
    "...|... => ...|k,...",
    "...|... => ...|(...)",
    "...|(a:2,b) => ...|a,b",
    "...|o=+k:3 => ...|o",
    "...|2*o~+k:2 => ...|o",
    "...|d => ...|..new..,d",
    "...|i; i->o => ...|o",
    "...|...; ...|... => ...|...",
    "...|o+k; k => ...|o",
    "...|a; ...|b => ...|a^b",
];

fn random_graph(rng: &mut TestRng) -> Graph {
    let g = Graph::default();
    for made in 0..3 + below(rng, 9) {
        let (op, operands) = match below(rng, if made < 2 { 7 } else { 24 }) {
            0..3 => (Op::Known(SHAPES[below(rng, SHAPES.len())].parse().unwrap()), 0),
            3 => (Op::Wrapped(DIMS[below(rng, DIMS.len())].into()), 0),
            4..6 => (Op::Parameter(format!("p{made}")), 0),
            6 => (Op::Open, 0),
            7..14 => (Op::Pointwise, 2),
            14..16 => (Op::Apply, 2),
            16..20 => {
                let spec: Spec = SPECS[below(rng, SPECS.len())].parse().unwrap();
                (Op::Spec(spec.clone()), spec.operand_count())
            }
            20 => (
                Op::Declare(Spec::parse_declaration(DECLARATIONS[below(rng, DECLARATIONS.len())]).unwrap()),
                1,
            ),
            21 => (Op::Stack(Kind::WRITTEN[below(rng, 3)]), 2),
            _ => ([Op::Stretch, Op::Reshape, Op::Pointwise, Op::Reverse][below(rng, 4)].clone(), 1),
        };
        g.add(op, &(0..operands).map(|_| below(rng, made)).collect::<Vec<_>>());
    }
    // An open tensor that nothing uses would make most graphs fail for the same dull reason.
    let nodes = g.0.borrow().clone();
    for (at, (op, _)) in nodes.iter().enumerate() {
        if !matches!(op, Op::Known(_)) && !nodes.iter().any(|(_, operands)| operands.contains(&at)) {
            g.add(Op::Pointwise, &[at, g.known("3|4").1]);
        }
    }
    g
}

/// Checks each operation by the rules for known shapes, which share no code with the solver's passes.
fn assert_sound(g: &Graph, shapes: &[Shape]) {
    for ((op, operands), shape) in g.0.borrow().iter().zip(shapes) {
        let x: Vec<&Shape> = operands.iter().map(|&operand| &shapes[operand]).collect();
        let holds = match op {
            Op::Known(known) => shape == known,
            Op::Wrapped(dims) => shape.dims() == dims,
            Op::Parameter(_) | Op::Open => true,
            Op::Stretch => x[0].broadcast(shape).as_ref() == Ok(shape),
            Op::Reshape | Op::Reverse => shape.cells() == x[0].cells(),
            Op::Pointwise => x[0].broadcast(x[x.len() - 1]).as_ref() == Ok(shape),
            Op::Apply => x[0].apply(x[1]).as_ref() == Ok(shape),
            Op::Stack(kind) => Shape::stack(*kind, &x).as_ref() == Ok(shape),
            Op::Spec(spec) => spec.resolve_to(&x, shape).is_ok_and(|resolved| resolved.shape() == shape),
            Op::Declare(declaration) => Bindings::default().declare(declaration, shape).is_ok(),
        };
        assert!(holds, "{op:?} of {x:?} is not {shape:?}, in {g:?}");
    }
}

#[test]
fn any_order_gives_the_same_shapes_or_the_same_kind_of_error() {
    let mut solved = 0;
    for seed in 0..4000 {
        let mut rng = seeded(seed);
        let g = random_graph(&mut rng);
        let expected = g.solve().map_err(|conflict| conflict.error.kind());
        if let Ok(shapes) = &expected {
            assert_sound(&g, shapes);
            solved += 1;
        }
        for _ in 0..3 {
            let order = g.shuffled(&mut rng);
            let found = g.solve_in(&order).map_err(|conflict| conflict.error.kind());
            assert_eq!(found, expected, "seed {seed}, order {order:?}, {g:?}");
        }
    }
    assert!(solved > 1000, "only {solved} graphs have shapes");
}
