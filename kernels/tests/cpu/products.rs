//! Products. Cells are small multiples of a quarter, so every order of summation gives the same exact result.

use einfach_kernels::ir::{
    Access, Affine, Binary, Bound, Fold, Kernel, Loop, Nest, Place, Plan, Product, Repeat, Scalar, Store,
    Term, Var, View,
};
use einfach_kernels::reference::{self, Memory};
use einfach_kernels::{DType, InstructionSet, Options};
use ndarray::{Array4, s};

use crate::contraction::{contraction, plan};
use crate::random::Random;
use crate::{assert_same, bytes, pack, run, threads, unpack};

/// The bytes that a view needs of its place.
fn size(view: &View) -> usize {
    let reach = view
        .dims
        .iter()
        .zip(&view.strides)
        .map(|(&dim, &stride)| dim.saturating_sub(1) * stride.max(0) as usize);
    view.start + (reach.sum::<usize>() + 1) * view.dtype.size()
}

/// Runs a product for `rounds` rounds on every instruction set. With `special`, a few cells are not finite.
fn check(product: &Product, rounds: usize, special: bool, random: &mut Random, label: &str) {
    let mut fill = |access: &Access| {
        let (dtype, cells) = (access.view.dtype, size(&access.view) / access.view.dtype.size());
        let mut cells: Vec<Scalar> = (0..cells).map(|_| random.scalar(dtype, false)).collect();
        for _ in 0..random.below(if special { 3 } else { 1 }) {
            let at = random.below(cells.len());
            cells[at] = Scalar::from_f64(dtype, random.pick(&[f64::NAN, f64::INFINITY, f64::NEG_INFINITY]));
        }
        pack(cells)
    };
    let epilogue = product.epilogue.iter();
    let read = product.operands.iter().chain(epilogue.clone().flat_map(|nest| &nest.reads[1..]));
    let written = [&product.result].into_iter().chain(epilogue.map(|nest| &nest.stores[0].access));
    let (inputs, outputs) = (read.map(&mut fill).collect(), written.map(&mut fill).collect());
    let start = Memory { inputs, outputs, ..Memory::default() };

    let mut expected = start.clone();
    for round in 0..rounds {
        reference::run_nest(&product.to_nest(), &[round], &mut expected);
        product.epilogue.iter().for_each(|nest| reference::run_nest(nest, &[round], &mut expected));
    }
    let body = vec![Kernel::Product(Box::new(product.clone()))];
    let plan = Plan {
        inputs: start.inputs.iter().map(Vec::len).collect(),
        outputs: start.outputs.iter().map(Vec::len).collect(),
        kernels: vec![Kernel::Repeat(Repeat { count: rounds, limit: None, parallel: false, body })],
        ..Plan::default()
    };
    for set in InstructionSet::available() {
        let options = Options { instruction_set: Some(set), ..threads(random.pick(&[1, 2, 2, 3, 8])) };
        let found = run(&plan, &options, &start.inputs, &start.outputs).unwrap();
        for (found, expected) in found.iter().zip(&expected.outputs) {
            let case = format_args!("{label} with {options:?}\n{plan}{product:?}");
            assert_same(found, expected, product.result.view.dtype, &case);
        }
    }
}

/// Adds `Output(1) = result + Input(2)[last kept loop] + the position along the first`.
fn add_epilogue(product: &mut Product) {
    let (dtype, loops) = (product.result.view.dtype, product.loops[..product.kept].to_vec());
    let dims: Vec<usize> = loops.iter().map(|each| each.extent).collect();
    let last = product.kept - 1;
    let bias = Access {
        view: View::dense(Place::Input(2), 0, dtype, &dims[last..]),
        index: vec![Affine::of_loop(last)],
    };
    let access =
        Access { view: View::dense(Place::Output(1), 0, dtype, &dims), index: Affine::identity(dims.len()) };
    let mut term = Term::default();
    let position = term.index(Affine::of_loop(0), DType::I32);
    let terms = [term.read(0, dtype), term.read(1, dtype), term.cast(position, dtype)];
    let value = terms.into_iter().reduce(|sum, next| term.binary(Binary::Add, sum, next)).unwrap();
    let (reads, stores) =
        (vec![product.result.clone(), bias], vec![Store { access, value, fold: None, accumulate: false }]);
    product.epilogue = Some(Nest { kept: loops.len(), loops, reads, bounds: Vec::new(), term, stores });
}

struct Generator {
    random: Random,
    loops: Vec<Loop>,
    rounds: usize,
    /// Whether there may be guards, limits and odd strides.
    rough: bool,
}

impl Generator {
    fn sometimes(&mut self, one_in: usize) -> bool {
        self.rough && self.random.one_in(one_in)
    }

    fn counter(&mut self) -> Affine {
        Affine::from(Var::Counter(0)) * self.random.between(-3, 5)
    }

    fn around(&mut self, index: Affine, cut: bool) -> Bound {
        let range =
            index.range(|var| if let Var::Loop(at) = var { self.loops[at].extent } else { self.rounds });
        self.random.around(index, range, cut)
    }

    fn access(&mut self, place: Place, dtype: DType, named: &[usize]) -> Access {
        let mut named: Vec<usize> =
            self.random.permutation(named.len()).into_iter().map(|at| named[at]).collect();
        let mut axes = Vec::new();
        while let Some(index) = named.pop() {
            let mut index =
                Affine::of_loop(index) * if self.sometimes(8) { self.random.pick(&[-1, 2, -2]) } else { 1 };
            let window = place != Place::Output(0) && !named.is_empty() && self.sometimes(4);
            if window {
                index = index + Affine::of_loop(named.remove(0)) * self.random.pick(&[1, 1, -1, 2]);
            }
            if self.sometimes(6) {
                index = index + self.counter();
            }
            let cut = self.sometimes(if window { 2 } else { 8 });
            axes.push(self.around(index, cut));
        }
        if self.sometimes(12) {
            let index = self.counter();
            axes.push(self.around(index, true));
        }
        let (mut strides, mut cells, mut first) = (Vec::new(), 1, self.random.below(3));
        for axis in &axes {
            let (stride, reversed) = (cells + usize::from(self.sometimes(8)), self.sometimes(10));
            first += if reversed { stride * (axis.size - 1) } else { 0 };
            strides.push(if reversed { -(stride as i64) } else { stride as i64 });
            cells = stride * axis.size;
        }
        let (dims, index) = axes.into_iter().map(|axis| (axis.size, axis.index)).unzip();
        Access { view: View { place, start: first * dtype.size(), dtype, dims, strides }, index }
    }

    fn product(&mut self, points: usize) -> Product {
        let [batch, rows, columns, depth] = [[0, 0, 1, 2], [1, 1, 2, 3], [1, 1, 2, 3], [1, 1, 2, 3]]
            .map(|counts| if self.sometimes(30) { 0 } else { self.random.pick(&counts) });
        let (kept, count) = (batch + rows + columns, batch + rows + columns + depth);
        let mut extents: Vec<usize> = (0..count)
            .map(|_| {
                self.random.pick(&[1, 2, 3, 3, 5, 7, 8, 13, 16, 16, 24, 32, 33, 49, 64, 70, 130, 600, 1100])
            })
            .collect();
        while extents.iter().fold(1, |all: usize, &extent| all.saturating_mul(extent)) > points {
            let at = self.random.below(count);
            extents[at] =
                if extents[at] == 2 && !self.random.one_in(9) { 2 } else { extents[at].div_ceil(2) };
        }
        for extent in extents {
            let limit = self.sometimes(8).then(|| self.counter() + self.random.between(0, extent as i64 + 1));
            let extent = if self.sometimes(150) { 0 } else { extent };
            self.loops.push(Loop { extent, limit });
        }
        let dtype = self.random.pick(&[DType::F32, DType::F32, DType::F64]);
        let operands = [(0, batch..batch + rows), (1, batch + rows..kept)].map(|(which, own)| {
            let named: Vec<usize> =
                (0..batch).chain(own).chain(kept..count).filter(|_| !self.sometimes(40)).collect();
            let half = dtype == DType::F32 && self.random.one_in(5);
            let dtype = if half { self.random.pick(&[DType::F16, DType::BF16]) } else { dtype };
            self.access(Place::Input(which), dtype, &named)
        });
        let result = self.access(Place::Output(0), dtype, &(0..kept).collect::<Vec<_>>());
        let mut bounds = Vec::new();
        if count > 0 && self.sometimes(4) {
            let [plus, minus] = [(); 2].map(|()| Affine::of_loop(self.random.below(count)));
            bounds.push(Bound { index: plus - minus + self.counter(), size: 1 + self.random.below(40) });
        }
        let fold = self.random.pick(&[Fold::Sum, Fold::Sum, Fold::Sum, Fold::Sum, Fold::Max, Fold::Min]);
        let (loops, accumulate) = (self.loops.clone(), self.random.one_in(3));
        Product { loops, kept, operands, bounds, fold, result, accumulate, epilogue: None, transient: false }
    }
}

fn check_random(seeds: std::ops::Range<u64>, points: usize) {
    for seed in seeds {
        let mut random = Random::new(seed);
        let (rough, rounds) = (!random.one_in(3), random.pick(&[1, 1, 3]));
        let mut generator = Generator { random, loops: Vec::new(), rounds, rough };
        let mut product = generator.product(points / rounds);
        let random = &mut generator.random;
        if !rough && random.one_in(3) {
            add_epilogue(&mut product);
        }
        // Under a sum, padding may be a zero factor, which an infinity would show.
        let special = (product.fold != Fold::Sum || !rough) && random.one_in(2);
        check(&product, rounds, special, random, &format!("seed {seed}"));
    }
}

#[test]
fn small_random_products_match_the_reference() {
    check_random(0..900, 6_000);
}

#[test]
fn large_random_products_match_the_reference() {
    check_random(1000..1120, 200_000);
}

#[test]
fn products_that_take_each_path_match_the_reference() {
    let cases = [
        ("ij;jk=>ik", "i=13 j=1100 k=150"),           // Slabs, and blocks of columns
        ("dca;bd=>abc", "a=19 b=3 c=96 d=5"), // B transposed within its columns, of which one loop is divided
        ("aebd;ce=>dcba", "a=24 b=2 c=5 d=20 e=3"), // By half vectors
        ("ji;jk=>ik", "i=260 j=300 k=17"),    // A read across its lines
        ("ij;kj=>ik", "i=19 j=4500 k=17"),    // The depth split
        ("bij;bkj=>kbi", "b=2 i=12 j=2100 k=30"), // Likewise, permuted
        ("j,i+0:2048;jk=>ik", "i=50 j=140 k=260"), // A packed
        ("j,i+0:2048;jk=>ik", "i=30 j=140 k=2700"), // And copied whole
        ("ij;jk=>ik", "i=7 j=300 k=1101"), // B streamed, and packed only where its last vector is partly filled
        ("ij;kj=>ik", "i=16 j=70 k=500"),  // The result transposed
        ("byxi;io=>byxo", "b=5 y=19 x=47 i=6 o=62"), // The epilogue by blocks of rows
        ("bsc;hdc=>bhsd", "b=2 s=119 c=2 h=35 d=32"), // And of columns
        ("aebf;dfce=>abcd", "ab=3 cd=4 e=17 f=96"), // Unit strides in different folded loops
        ("dega;gfbc=>abcdef", "af=16 bcde=3 g=5"), // Columns that are scattered vectors
        ("bij;bjk=>bik", "b=40 ijk=24"),   // Several matrices in a task
        ("b,y+u-1:9,x+v-1:9,i;uvio=>byxo", "b=2 yx=9 uv=3 i=3 o=32"), // A padded convolution
        ("b,y+u-1:9,x+v-1:9,i;byxo=>uvio", "b=15 yx=9 uv=3 i=3 o=20"), // Its gradients
        ("b,y-u+1:9,x-v+1:9,o;uvio=>byxi", "b=2 yx=9 uv=3 i=7 o=20"),
        ("b,2y+u-3:14,2x+v-3:14,i;uvio=>byxo", "b=2 yx=7 uv=7 i=3 o=16"),
        ("b,i,y+u-1:18,x+v-1:18;oiuv=>boyx", "b=2 yx=18 uv=3 i=4 o=9"),
    ];
    let random = &mut Random::new(1);
    for (spec, sizes) in cases {
        let mut product = contraction(spec, sizes, DType::F32, Fold::Sum);
        product.accumulate = random.one_in(2);
        add_epilogue(&mut product);
        check(&product, 1, false, random, spec);
    }
}

/// These have too many points for the reference, and are checked against the same product on a padded image.
#[test]
fn windows_that_are_cut_into_regions_match_explicit_padding() {
    let random = &mut Random::new(3);
    // The taps, their padding, and the window along each axis, of which `P` is the padding and `S` the image's size.
    let windows =
        [(3, 1, "y+u-P:S,x+v-P:S", 20), (4, 2, "2y+u-P:S,2x+v-P:S", 40), (3, 1, "y-u+2-P:S,x+v-P:S", 20)];
    let specs =
        [("b,W,i;uvio=>byxo", Fold::Sum), ("b,W,i;byxo=>uvio", Fold::Sum), ("b,W,i;uvio=>byxo", Fold::Max)];
    for ((taps, padding, window, size), (spec, fold)) in
        windows.into_iter().flat_map(|w| specs.map(|spec| (w, spec)))
    {
        let image = Array4::from_shape_simple_fn([11, size, size, 7], || random.between(-4, 4) as f32);
        let neutral = fold.neutral(DType::F32).to_f64() as f32;
        let mut padded = Array4::from_elem([11, size + 2 * padding, size + 2 * padding, 7], neutral);
        padded.slice_mut(s![.., padding..padding + size, padding..padding + size, ..]).assign(&image);
        let accumulate = random.one_in(2);
        let [found, expected] = [(image, padding), (padded, 0)].map(|(image, padding)| {
            let window = window.replace('P', &padding.to_string()).replace('S', &image.dim().1.to_string());
            let sizes = format!("b=11 yx=20 uv={taps} i=7 o=40");
            let plan = plan(Product {
                accumulate,
                ..contraction(&spec.replace('W', &window), &sizes, DType::F32, fold)
            });
            let ramp =
                |size: usize| bytes(&(0..size / 4).map(|at| (at * at % 7) as f32 - 3.0).collect::<Vec<_>>());
            let inputs = [bytes(image.as_slice().unwrap()), ramp(plan.inputs[1])];
            run(&plan, &threads(2), &inputs, &[ramp(plan.outputs[0])]).unwrap().remove(0)
        });
        assert_same(&found, &expected, DType::F32, &format!("{spec} with {window}"));
    }
}

#[test]
fn the_bits_do_not_depend_on_the_threads() {
    let random = &mut Random::new(2);
    for sizes in ["i=500 j=1300 k=210", "i=30 j=50000 k=20", "i=9 j=700 k=3000"] {
        let plan = plan(contraction("ij;kj=>ik", sizes, DType::F32, Fold::Sum));
        let noise =
            |&size: &usize| bytes(&(0..size / 4).map(|_| random.unit() as f32 - 0.5).collect::<Vec<_>>());
        let (inputs, outputs): (Vec<_>, _) =
            (plan.inputs.iter().map(noise).collect(), [vec![0; plan.outputs[0]]]);
        let [one, others @ ..] =
            [1, 2, 3, 8].map(|count| run(&plan, &threads(count), &inputs, &outputs).unwrap());
        assert!(others.iter().all(|other| *other == one), "{sizes}");
    }
}

#[test]
fn a_long_sum_stays_accurate() {
    let depth = 1 << 22;
    let plan = plan(contraction("ji;jk=>ik", &format!("ik=2 j={depth}"), DType::F32, Fold::Sum));
    let inputs = [0.1f32, 1.0].map(|cell| bytes(&vec![cell; 2 * depth]));
    let found = run(&plan, &threads(2), &inputs, &[vec![0; 16]]).unwrap();
    // One running total would be 4% off.
    for cell in unpack(&found[0], DType::F32) {
        assert!((cell.to_f64() / (0.1 * depth as f64) - 1.0).abs() < 2e-5, "{cell}");
    }
}

/// The greatest cells make the sums that floats could no longer hold, and wrap an `i32`.
#[test]
fn products_of_integers_are_exact() {
    use DType::{I8, I16, I32, I64, U8, U16};
    let types =
        [[I8, I8, I32], [U8, I8, I32], [U8, U8, I32], [I32, I32, I32], [I16, U8, I64], [U16, U16, I64]];
    let shapes = [
        ("ik;kj=>ij", "i=7 j=35 k=2100"),
        ("ki;jk=>ji", "i=19 j=50 k=300"),
        ("y+u-1:20,c;uco=>yo", "y=20 u=3 c=5 o=33"),
    ];
    let random = &mut Random::new(0);
    for ([a, b, result], (spec, sizes)) in
        types.into_iter().flat_map(|types| shapes.map(|shape| (types, shape)))
    {
        let mut product = contraction(spec, sizes, result, Fold::Sum);
        (product.operands[0].view.dtype, product.operands[1].view.dtype) = (a, b);
        let inputs = product.operands.iter().map(|Access { view, .. }| {
            let cell = |_| {
                if random.one_in(8) { random.scalar(view.dtype, true) } else { Scalar::highest(view.dtype) }
            };
            pack((0..view.cells()).map(cell))
        });
        let outputs = vec![vec![7; size(&product.result.view)]];
        let mut expected = Memory { inputs: inputs.collect(), outputs: outputs.clone(), ..Memory::default() };
        reference::run_nest(&product.to_nest(), &[], &mut expected);
        for set in InstructionSet::available() {
            let options = Options { instruction_set: Some(set), ..threads(2) };
            let found = run(&plan(product.clone()), &options, &expected.inputs, &outputs).unwrap();
            assert_same(
                &found[0],
                &expected.outputs[0],
                result,
                &format_args!("{spec} of {a} and {b} on {set:?}"),
            );
        }
    }
}

#[test]
fn pairs_of_narrow_terms_match_the_reference() {
    let random = &mut Random::new(5);
    let types =
        [[DType::BF16; 2], [DType::I8; 2], [DType::U8, DType::I8], [DType::I8, DType::U8], [DType::U8; 2]];
    for (spec, sizes) in [
        ("ij;jk=>ik", "i=29 j=38 k=71"),
        ("ij;kj=>ik", "i=29 j=1100 k=19"),
        ("ji;jk=>ik", "i=35 j=18 k=33"),
        ("iuj;kju=>ki", "i=20 j=6 u=5 k=37"),
        ("y+u:22,j;u,j,k=>y,k", "y=20 u=3 j=4 k=24"),
    ] {
        for dtypes in types {
            let result = if dtypes[0].is_float() { DType::F32 } else { DType::I32 };
            let mut product = contraction(spec, sizes, result, Fold::Sum);
            for (operand, dtype) in product.operands.iter_mut().zip(dtypes) {
                (operand.view.dtype, operand.view.start) = (dtype, dtype.size());
            }
            check(&product, 1, result.is_float(), random, spec);
        }
    }
}

#[test]
fn a_product_of_an_array_with_itself_is_whole() {
    for (spec, sizes) in
        [("ki;kj=>ij", "ij=101 k=70"), ("bik;bjk=>jbi", "b=2 ij=130 k=64"), ("ki;kj=>ij", "ij=97 k=2100")]
    {
        let mut product = contraction(spec, sizes, DType::F32, Fold::Sum);
        let random = &mut Random::new(1);
        let cells = pack((0..product.operands[0].view.cells()).map(|_| random.scalar(DType::F32, false)));
        let (inputs, outputs) = ([cells.clone(), cells], [vec![0xff; size(&product.result.view)]]);
        let expected = run(&plan(product.clone()), &threads(1), &inputs, &outputs).unwrap();
        product.operands[1].view.place = Place::Input(0);
        for count in [1, 2, 7] {
            let found = run(&plan(product.clone()), &threads(count), &inputs, &outputs).unwrap();
            assert_same(&found[0], &expected[0], DType::F32, &spec);
        }
    }
}
