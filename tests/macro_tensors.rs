//! What `tensor!`, `#[op]` and `#[derive(Tree)]` do with tensors.

use einfach::prelude::*;

fn values(x: Tensor) -> Vec<f32> {
    x.to_vec().unwrap()
}

fn shape(x: &Tensor) -> String {
    x.shape().unwrap().to_string()
}

#[test]
fn statements_keep_their_lets_and_a_tail_makes_a_block() {
    tensor! {
        let a = tensor!([1.0, 2.0]);
        let b = a * a + a;
    }
    let c = tensor! {
        let a = b - 1.0;
        a * a
    };
    tensor! {
        fn double(x: &Tensor) -> Tensor { x + x }
        fn quadruple(x: &Tensor) -> Tensor { double(&double(x)) }
    }
    assert_eq!(
        (values(b), values(c), values(quadruple(&a))),
        (vec![2.0, 6.0], vec![1.0, 25.0], vec![4.0, 8.0])
    );
}

#[test]
fn array_literals_take_their_type_from_their_cells() {
    let third = 0.25f64;
    let cases = [
        (tensor!([[1.0, -2.0, 3.]; 2]), DType::F32, "2,3"),
        (tensor!([1, 2.5]), DType::F32, "2"),
        (tensor!([1.0 / 3.0]), DType::F32, "1"),
        (tensor!([0.1, 2f64]), DType::F64, "2"),
        (tensor!([0.1, f64::INFINITY]), DType::F64, "2"),
        (tensor!([0.1, -f64::INFINITY]), DType::F64, "2"),
        (tensor!([0.1, 1f64 / 3.0]), DType::F64, "2"),
        (tensor!([third < 0.5, false]), DType::Bool, "2"),
        (tensor!([third, third]), DType::F64, "2"),
        (tensor!([[[1], [2]]]), DType::I32, "1,2,1"),
        (tensor!([1u8, 2]), DType::U8, "2"),
        (tensor!([true, false]), DType::Bool, "2"),
    ];
    for (x, dtype, dims) in cases {
        assert_eq!((x.dtype().unwrap(), shape(&x).as_str()), (dtype, dims));
    }
    assert_eq!(tensor!([0.1, 2f64]).to_vec::<f64>().unwrap(), [0.1, 2.0]);
    assert_eq!(
        values(tensor!(einsum("i;i=>", [1.0, 2.0], [3.0, 4.0]) * [1.0, -1.0] + relu([-5.0]))),
        [11.0, -11.0]
    );
    assert_eq!(values(tensor!(einsum("ij=>j", [[1.0, 2.0], [3.0, 4.0]]))), [4.0, 6.0]);
}

#[test]
#[op]
fn an_array_is_data_if_a_cell_is_a_literal_but_stack_takes_a_list() {
    let a = tensor!([1.0, 2.0]);
    let (fractions, flags) = (einsum("i=>", [1.0 / 4.0, 1.0 / 2.0]), einmax("i=>", [false, true]));
    let listed = einsum("i;i=>", [a * 2.0, a]);
    assert_eq!((values(fractions), values(listed)), (vec![0.75], vec![10.0]));
    assert_eq!(flags.to_vec::<bool>().unwrap(), [true]);
    let numbers: Tensor<"2 |"> = stack(Batch, [1.0, 2.0]);
    let rows: Tensor<"2 | 2"> = stack(Batch, [a, [3.0, 4.0]]);
    assert_eq!((values(numbers), values(rows)), (vec![1.0, 2.0], vec![1.0, 2.0, 3.0, 4.0]));
}

#[test]
#[op]
fn comparisons_give_tensors() {
    let x = tensor!([-1.0, 0.0, 1.0, 2.0]);
    let (y, limit) = (&x, 1.0f32);
    let cases = [(x > 0.0) & !(y == 2), (0.0 >= x) | (x != y), 1 <= y, x < limit];
    let found =
        cases.map(|case| case.to_vec::<bool>().unwrap().into_iter().map(u8::from).collect::<Vec<_>>());
    assert_eq!(found, [[0, 0, 1, 0], [1, 1, 0, 0], [0, 0, 1, 1], [1, 1, 0, 0]]);
}

#[test]
#[op]
fn operands_come_in_any_number_and_form() {
    let a = tensor!([[1.0, 1.0], [0.0, 1.0]]);
    let (r, list) = (&a, vec![a.clone(); 2]);
    let power = einsum("ab;bc;cd;de;ef;fg;gh;hi;ij;jk=>ak", a, r, a, r, a, r, a, r, a, list[1]);
    assert_eq!(values(power), [1.0, 10.0, 0.0, 1.0]);
    for product in [einsum("ij;jk=>ik", list), einsum("ij;jk=>ik", (a, r)), einsum("ij;jk=>ik", [a, r])] {
        assert_eq!(values(product), [1.0, 2.0, 0.0, 1.0]);
    }
    let stacked = stack(Batch, [a, r, a * 2.0]);
    let distance = einmap("id;jd=>ij", a, r, |a, b| abs(a - b) * (a >= b));
    assert_eq!((shape(&stacked), values(distance)), ("3|2,2".into(), vec![0.0, 1.0, 0.0, 0.0]));
}

#[test]
#[op]
fn holes_fill_specs_and_shapes() {
    let (size, pair) = (2, (3, 4));
    let pooled = einsum("{size}*o+k:{size} => o, c:{pair.0}", [1.0, 2.0, 3.0, 4.0]);
    let made = zeros("{size} | {pair.1} -> {size}", DType::F32);
    assert_eq!((values(pooled), shape(&made)), (vec![3.0, 3.0, 3.0, 7.0, 7.0, 7.0], "2|4->2".into()));
}

#[test]
fn declarations_are_checked_at_run_time_on_their_own_line() {
    #[op]
    fn add(
        a: &Tensor<"n">, //
        b: Tensor<"n">,
    ) -> Tensor {
        a + b
    }
    let line = line!() - 4;
    let error = add(&tensor!([1.0, 2.0]), tensor!([1.0])).eval().unwrap_err().to_string();
    assert!(
        error.starts_with("`b` of `add` does not have")
            && error.contains(&format!("macro_tensors.rs:{line}:")),
        "{error}"
    );
}

#[test]
fn a_mistake_names_the_line_of_its_operation() {
    #[op]
    fn mistakes(a: &Tensor, b: &Tensor) -> [(Tensor, u32); 6] {
        [
            (a + b, line!()),
            (relu(a) * -b, line!()),
            (a < b, line!()),
            (einsum("i;i=>", a, b), line!()),
            (maximum(a, b), line!()),
            (a.rebatch().apply(b), line!()),
        ]
    }
    let a = tensor!([1.0, 2.0]).with_shape("_");
    for (x, line) in mistakes(&a, &tensor!([1.0, 2.0, 3.0]).with_shape("_")) {
        let error = x.eval().unwrap_err().to_string();
        assert!(error.contains(&format!("macro_tensors.rs:{line}:")), "line {line}: {error}");
    }
}

#[test]
fn declarations_reach_into_containers() {
    #[op]
    fn parts(
        (a, n): (Tensor<"k">, usize),
        extra: Option<&Tensor<"k">>,
        more: &[Tensor<"k">],
    ) -> (Vec<Tensor<"k">>, Option<Tensor<"k, {n}">>, usize) {
        let n = n + 1;
        let sums = more.iter().map(|each| each + a).collect();
        (sums, extra.map(|extra| einsum("k => k, j:2", extra)), n)
    }
    let (two, one) = (tensor!([1.0, 2.0]), tensor!([1.0]));
    let run = |n, extra, more: &Tensor| {
        let (sums, wide, _) = parts((two.clone(), n), extra, std::slice::from_ref(more));
        (sums, wide).eval().is_ok()
    };
    assert_eq!([run(2, Some(&two), &two), run(3, None, &two)], [true; 2]);
    assert_eq!([run(3, Some(&two), &two), run(2, Some(&one), &two), run(2, None, &one)], [false; 3]);
}

#[test]
fn dim_is_a_number_and_closures_see_it() {
    #[op]
    fn scaler(x: &Tensor<"n">) -> impl Fn(&Tensor) -> Tensor + use<> {
        let total = x.sum() / dim(n);
        move |y: &Tensor<"m">| y * total + dim(n) * 10 + dim(m) * 100
    }
    let scale = scaler(&tensor!([1.0, 3.0]));
    assert_eq!(values(scale(&tensor!([1.0]))), [122.0]);
    assert_eq!(values(scale(&tensor!([1.0, 2.0]))), [222.0, 224.0]);
}

#[test]
fn a_closure_with_only_its_own_labels_borrows_nothing() {
    let average = tensor!(|x: &Tensor<"n">| x.sum() / dim(n));
    assert_eq!(values(average(&tensor!([1.0, 3.0])) + average(&tensor!([5.0]))), [7.0]);
    #[op]
    fn doubler() -> Jit<Tensor, Tensor> {
        jit(|x: Tensor<"n">| x + x)
    }
    assert_eq!(values(doubler().call(tensor!([1.0, 3.0])).unwrap()), [2.0, 6.0]);
}

#[test]
fn a_later_declaration_does_not_reach_into_a_closure() {
    #[op]
    fn lengths(x: &Tensor<"n">, y: &Tensor) -> Tensor {
        let length = |_z: &Tensor<"m">| dim(m);
        let y: Tensor<"m"> = y.clone();
        length(x) * 10 + length(&y)
    }
    assert_eq!(lengths(&tensor!([1.0, 1.0]), &tensor!([1.0, 1.0, 1.0])).item::<i32>().unwrap(), 23);
}

#[test]
fn a_label_that_the_signature_pins_has_that_size() {
    #[op]
    fn grey(image: &Tensor<"n, c:3">) -> Tensor<"n"> {
        let mix: Tensor<"3"> = tensor!([0.25, 0.5, 0.25]);
        einsum("nc;c=>n", image, mix) * dim(c)
    }
    assert_eq!(values(grey(&tensor!([[4.0, 2.0, 8.0]]))), [12.0]);
    assert!(grey(&tensor!([[4.0, 2.0]])).eval().is_err());
}

#[test]
fn a_declaration_sizes_an_open_tensor() {
    tensor! {
        let rows = 2;
        let x: Tensor<"{rows} | 3"> = stretch(1.5);
    }
    assert_eq!((shape(&x), values(x)), ("2|3".into(), vec![1.5; 6]));
}

#[derive(Tree)]
struct Layer<T> {
    r#in: T,
    rest: Vec<Choice>,
    #[tree(static)]
    stride: usize,
}

#[derive(Tree)]
enum Choice {
    Nothing,
    One(Tensor),
    Two { left: Tensor, right: Box<Choice> },
}

fn layer(stride: usize, last: Choice) -> Layer<Tensor> {
    let two = Choice::Two { left: tensor!([2.0]), right: Box::new(Choice::One(tensor!([3.0]))) };
    Layer { r#in: tensor!([1.0]), rest: vec![two, last], stride }
}

#[test]
fn a_derived_tree_names_and_maps_its_tensors() {
    let doubled = layer(2, Choice::Nothing).map(|x| x * 2.0).eval().unwrap();
    let found: Vec<_> = doubled.named_tensors().into_iter().map(|(name, x)| (name, values(x)[0])).collect();
    let expected = [("in", 2.0), ("rest.0.left", 4.0), ("rest.0.right.0", 6.0)];
    assert_eq!(found, expected.map(|(name, value)| (name.to_owned(), value)));
    assert_eq!(doubled.stride, 2);
}

#[test]
fn static_fields_and_variants_are_part_of_a_trees_structure() {
    let first = layer(2, Choice::Nothing);
    let fits = |other| first.zip(&other, |a, b| a + b).eval().is_ok();
    assert!(fits(layer(2, Choice::Nothing)));
    assert!(!fits(layer(3, Choice::Nothing)));
    assert!(!fits(layer(2, Choice::One(tensor!([0.0])))));
}

#[test]
fn any_number_stands_on_the_left_of_a_tensor() {
    let x = tensor!([4.0]);
    macro_rules! each {
        ($($type:ty),*) => {$({
            let n = 2 as $type;
            let results = tensor!((n + x, n - x, &n * &x, n / x, n % x, n < x, n >= &x, n == x));
            let found = results.tensors().into_iter().map(|y| values(y.cast(DType::F32))[0]);
            assert_eq!(found.collect::<Vec<_>>(), [6.0, -2.0, 8.0, 0.5, 2.0, 1.0, 0.0, 0.0], stringify!($type));
        })*};
    }
    each!(f32, f64, i8, i16, i32, i64, isize, u8, u16, u32, u64, usize);

    struct Layer {
        rate: f32,
        weight: Tensor,
    }
    #[op]
    fn run(layer: &Layer, cells: &[f32]) -> Tensor {
        const HALF: f32 = 0.5;
        let (untyped, large) = (0.25, 5_000_000_000);
        let scaled = (untyped * layer.weight).sum() + (large > layer.weight).sum();
        layer.rate * layer.weight + HALF * layer.weight + 2f32 * layer.weight + cells.len() * scaled
    }
    assert_eq!(values(run(&Layer { rate: 3.0, weight: x }, &[0.0])), [24.0]);
    assert_eq!(tensor!(1u8 << range(3) | 8usize).to_vec::<i32>().unwrap(), [9, 10, 12]);
}

#[test]
#[op]
fn holes_are_filled_wherever_a_shape_or_a_spec_stands() -> einfach::Result<()> {
    const TWO: usize = 2;
    let (rows, pair, x) = (2, (3, 1), range(6));
    let made = [
        x.reshape("{rows} | _"),
        Tensor::reshape(&x, "{TWO} | {pair.0}"),
        x.reshape([2, 3]).with_shape("{rows} | c"),
        Tensor::from_vec(vec![0; 6], "{rows} | 3"),
        einfach::Tensor::from_fn("{rows} | {pair.0}", |at| at[0] as i32),
        einfach::zeros("{rows} | 3", DType::F32),
        einfach::uniform(Key::new(0), "{rows} | 3", 0.0..1.0, DType::F32),
        einfach::einsum("(a:{rows}, b) => a | b", &x),
        ones(if rows > 1 { "{rows} | 3" } else { "1 | 3" }, DType::F32),
        einsum(if rows > 1 { "(a:{rows}, b) => a | b" } else { "b => 0 | b" }, x),
    ];
    assert_eq!(made.map(|x| shape(&x)), ["2|3"; 10]);

    let cache = einfach::nn::KvCache::new("{rows} | {pair.1}, 4", DType::F32);
    assert_eq!(shape(&cache.tensors()[0]), "2|1,4");
    let mut saved = einfach::SavedProgram::new();
    saved.define("f", |io| {
        let x = io.input("x", "n | {rows}", DType::F32);
        io.output("y", x);
    })?;
    assert_eq!(saved.arguments("f")?[0].to_string(), "input x: f32[n|2]");
    assert!(einfach::Einsum::new("(a:{rows}, b) => b").is_ok());
    Ok(())
}
