//! Ordinary Rust keeps its meaning inside `#[op]` and `tensor!`.

use std::collections::BTreeMap;
use std::num::ParseIntError;
use std::time::Duration;

use einfach::prelude::*;

fn values(x: Tensor) -> Vec<f32> {
    x.to_vec().unwrap()
}

#[test]
#[op]
fn integers_infer_their_types() {
    let cells = [3u8, 5, 8];
    let mut total = 0;
    let mut i = 0;
    while i < cells.len() {
        total += cells[i] * 2 + cells[(i + 1) % 3];
        i += 1;
    }
    let is_large = total > 40;
    let (shifted, negated) = (1 << i, -(i as i64));
    assert_eq!((total, is_large, shifted, negated), (48u8, true, 8, -3));
}

#[test]
#[op]
fn loops_break_and_continue() {
    let mut seen = Vec::new();
    'rows: for row in 0..4usize {
        for column in 0..row + 1 {
            if column == 1 && row != 3 {
                continue 'rows;
            }
            seen.push(row * 10 + column);
        }
    }
    let mut n = 1;
    let first_above = loop {
        n *= 3;
        if n > 50 {
            break n - 1;
        }
    };
    assert_eq!((seen, first_above), (vec![0, 10, 20, 30, 31, 32, 33], 80));
}

#[test]
#[op]
fn strings_and_slices_compare_and_join() {
    let (first, second) = (String::from("ein"), "fach");
    let joined = first + second;
    let facts = [joined == "einfach", joined[..3] == *"ein", *second < joined[..], joined.len() != 7];
    let dims = vec![2, 3];
    let more = [dims == [2, 3], dims[..1] == [2], dims.first() == Some(&2)];
    assert_eq!((facts, more), ([true, true, false, false], [true; 3]));
    assert_eq!(format!("{joined}{}{one}", dims[0] + dims[1], one = dims[1] - 2), "einfach51");
}

#[test]
#[op]
fn closures_capture_and_compare() {
    let limit = 2.5;
    let cells = [1.0f64, 2.0, 3.0, 4.0];
    let small: Vec<f64> = cells.iter().filter(|cell| **cell < limit).map(|cell| cell * 2.0 + limit).collect();
    let add = |a: i32| move |b: i32| a + b;
    let mut calls = 0;
    let mut count = || calls += 1;
    count();
    count();
    assert_eq!((small, add(1)(2), calls), (vec![4.5, 6.5], 3, 2));
}

#[test]
fn generics_keep_their_bounds() {
    #[op]
    fn dot<T: Copy + Default + std::ops::Add<Output = T> + std::ops::Mul<Output = T>>(a: &[T], b: &[T]) -> T {
        a.iter().zip(b).fold(T::default(), |total, (&a, &b)| total + a * b)
    }
    #[op]
    fn is_sorted<T: PartialOrd + ?Sized>(a: &T, b: &T) -> bool {
        *a <= *b
    }
    #[op]
    fn add<T: std::ops::Add<Output = T>>(a: T, b: T) -> T {
        a + b
    }
    assert_eq!((dot(&[1, 2], &[3, 4]), is_sorted("a", "b"), add(1.5, 2.0)), (11, true, 3.5));
}

#[test]
#[op]
fn constants_stay_constant() {
    const ROWS: usize = 2;
    const CELLS: usize = ROWS * 3;
    const fn double(n: usize) -> usize {
        n + n
    }
    let grid: [u8; double(CELLS) + 1] = [0; CELLS * 2 + 1];
    let wait = Duration::from_secs(2) * ROWS as u32;
    assert_eq!((grid.len(), const { double(ROWS) + 1 }, wait.as_secs()), (13, 5, 4));
}

#[test]
fn question_marks_and_early_returns() {
    #[op]
    fn scaled(x: &Tensor<"n">, factor: &str) -> Result<Tensor<"n">, ParseIntError> {
        let factor: i32 = factor.parse()?;
        if factor == 1 {
            return Ok(x.clone());
        }
        let Some(factor) = factor.checked_mul(2) else { return Ok(-x) };
        Ok(x * factor)
    }
    let x = tensor!([1.0, 2.0]);
    assert_eq!(values(scaled(&x, "1").unwrap()), [1.0, 2.0]);
    assert_eq!(values(scaled(&x, "2").unwrap()), [4.0, 8.0]);
    assert_eq!(values(scaled(&x, "2000000000").unwrap()), [-1.0, -2.0]);
    assert!(scaled(&x, "two").is_err());
}

#[test]
fn methods_use_their_fields() {
    struct Pool {
        size: usize,
        shift: Tensor,
        calls: usize,
    }
    #[op]
    impl Pool {
        const STRIDE: usize = 1 + 1;

        fn run(&mut self, x: &Tensor<"n">) -> Tensor {
            self.calls += 1;
            einmax("{Self::STRIDE}*o+k:{self.size} => o", x) + self.shift
        }
    }
    let mut pool = Pool { size: 3, shift: tensor!([10.0]), calls: 0 };
    assert_eq!(values(pool.run(&tensor!([1.0, 5.0, 2.0, 4.0, 3.0]))), [15.0, 14.0]);
    assert_eq!(pool.calls, 1);
}

#[test]
#[op]
fn patterns_and_guards() {
    let table = BTreeMap::from([("a", 1), ("b", 5)]);
    let sizes: Vec<_> = ["a", "b", "c"]
        .iter()
        .map(|key| match table.get(key) {
            Some(&n) if n > 2 && n % 2 == 1 => n * 2,
            Some(n @ 0..=2) => -n,
            _ => 0,
        })
        .collect();
    if let [first, .., last] = sizes[..]
        && first < last
    {
        assert_eq!(sizes, [-1, 10, 0]);
    } else {
        panic!("{sizes:?}");
    }
}

#[test]
#[op]
fn a_name_that_is_bound_inside_is_the_users_own() {
    struct Unique(i32);
    fn mean(title: &str, value: Unique) -> String {
        format!("{title} {}", value.0)
    }
    let (value, other) = (Unique(3), Unique(4));
    let relu = |x: Unique| x.0;
    assert_eq!((mean("not a spec!", value), relu(other)), ("not a spec! 3".to_owned(), 4));
    let text = mean("still not a spec!", Unique(1));
    let dim = |n: usize| n + 1;
    let n = dim(text.len());
    assert_eq!(n, 20);
}

mod own {
    use einfach::prelude::*;

    /// Another number of arguments than einfach's `sum`, and a value that cannot be cloned.
    fn sum(cells: &mut dyn Iterator<Item = i32>) -> i32 {
        cells.sum()
    }

    /// Not einfach's `relu`: it drops an axis.
    fn relu(x: &Tensor) -> Tensor {
        einsum("ij=>i", x)
    }

    /// It has the arguments of einfach's `square`, and keeps the shape as that does.
    fn square(x: f64) -> f64 {
        x * x + 100.0
    }

    #[test]
    #[op]
    fn a_function_outside_is_called_even_where_it_looks_like_an_operation() {
        let own = square(3.0);
        assert_eq!(own, 109.0);
    }

    #[test]
    #[op]
    fn a_function_outside_is_told_by_its_arguments_or_its_path() {
        let cells = &mut (1..4);
        let total = sum(cells);
        let x: Tensor<"2, 2"> = tensor!([[1.0, 2.0], [3.0, 4.0]]);
        let rows: Tensor<"2"> = self::relu(&x);
        assert_eq!((total, super::values(rows)), (6, vec![3.0, 7.0]));
    }
}

#[test]
fn another_types_apply_is_left_alone() {
    struct Total;
    impl Total {
        fn apply(&self, x: &Tensor) -> Tensor {
            einsum("b|c=>c", x)
        }
    }
    #[op]
    fn total(layer: &Total, x: &Tensor<"b | c">) -> Tensor<"c"> {
        layer.apply(x)
    }
    assert_eq!(values(total(&Total, &tensor!([[1.0, 2.0], [3.0, 4.0]]))), [4.0, 6.0]);
}

#[test]
fn shadowing_and_assignment_change_a_shape() {
    #[op]
    fn total(x: &Tensor<"i, j">) -> Tensor<""> {
        let x = einsum("ij=>i", x);
        let mut y = einsum("i=>i0", x);
        for spec in ["ij=>j", "j=>"] {
            y = einsum(spec, y);
        }
        {
            let y = einsum("=>0", y);
            drop(einsum("k=>", y));
        }
        einsum("=>", y)
    }
    assert_eq!(values(total(&tensor!([[1.0, 2.0], [3.0, 4.0]]))), [10.0]);
}

#[test]
fn each_branch_may_assume_its_own_shapes() {
    #[op]
    fn total(x: &Tensor, rank: usize) -> Tensor {
        match rank {
            1 => einsum("i=>", x),
            _ => einsum("ij=>", x),
        }
    }
    #[op]
    fn add_if_alike(a: &Tensor<"s">, b: &Tensor<"t">, alike: bool) -> Tensor {
        if alike { a + b } else { concat("s; t => s^t", a, b) }
    }
    #[op]
    fn dot_or_zero(a: &Tensor<"s">, b: &Tensor<"t">) -> Tensor {
        if a.shape().ok() != b.shape().ok() {
            return Tensor::from(0.0);
        }
        einsum("i;i=>", a, b)
    }
    let (a, b) = (tensor!([1.0, 2.0]), tensor!([3.0]));
    assert_eq!(values(total(&a, 1) + total(&tensor!([[4.0]]), 2)), [7.0]);
    assert_eq!(values(add_if_alike(&a, &a, true)), [2.0, 4.0]);
    assert_eq!(values(add_if_alike(&a, &b, false)), [1.0, 2.0, 3.0]);
    assert_eq!(values(dot_or_zero(&a, &a) + dot_or_zero(&a, &b)), [5.0]);
}

#[test]
fn other_macros_pass_specs_in_and_bind_names() {
    macro_rules! reduced {
        ($spec:expr, $x:expr) => {
            tensor!(einsum($spec, $x) + einsum($spec, $x))
        };
    }
    #[op]
    fn total(x: &Tensor<"i, j">) -> Tensor<""> {
        tensor! { let x = einsum("ij=>i", x); }
        einsum("i=>", x)
    }
    let x = tensor!([[1.0, 2.0], [3.0, 4.0]]);
    assert_eq!(values(reduced!("ij=>j", x)), [8.0, 12.0]);
    assert_eq!(values(total(&x)), [10.0]);
}

#[test]
fn traits_and_async_functions() {
    #[op]
    trait Layer {
        fn run(&self, x: &Tensor<"n">) -> Tensor<"n">;

        fn twice(&self, x: &Tensor<"n">) -> Tensor<"n"> {
            self.run(&self.run(x))
        }
    }
    impl Layer for f64 {
        #[op]
        fn run(&self, x: &Tensor) -> Tensor {
            x * *self
        }
    }
    #[op]
    async fn later(x: Tensor<"n">) -> Tensor<"n"> {
        async { 3.0.twice(&x) }.await + x
    }
    let mut context = std::task::Context::from_waker(std::task::Waker::noop());
    let std::task::Poll::Ready(y) = std::pin::pin!(later(tensor!([1.0]))).poll(&mut context) else {
        panic!()
    };
    assert_eq!(values(y), [10.0]);
}

/// It cannot be cloned.
#[derive(Debug, PartialEq, PartialOrd)]
struct Metres(f64);

impl std::ops::Add for Metres {
    type Output = Metres;

    fn add(self, other: Metres) -> Metres {
        Metres(self.0 + other.0)
    }
}

impl std::ops::AddAssign for Metres {
    fn add_assign(&mut self, other: Metres) {
        self.0 += other.0;
    }
}

impl std::ops::Add<[f64; 2]> for Metres {
    type Output = Metres;

    fn add(self, legs: [f64; 2]) -> Metres {
        Metres(self.0 + legs[0].hypot(legs[1]))
    }
}

impl std::ops::Neg for Metres {
    type Output = f64;

    fn neg(self) -> f64 {
        -self.0
    }
}

struct Ruler;

impl Ruler {
    fn apply<T>(&self, value: T) -> T {
        value
    }
}

#[test]
#[op]
fn a_value_that_cannot_be_cloned_moves() {
    let (a, b) = (Metres(1.0), Metres(2.0));
    assert!(a < b);
    let mut total = a + b;
    for step in 1..3 {
        let leg = Metres(f64::from(step));
        total = total + leg;
    }
    let (pair, boxed) = ((Metres(10.0), Metres(20.0)), Box::new(Metres(100.0)));
    total += pair.0 + pair.1 + *boxed;
    let same = Ruler.apply(total);
    assert_eq!(same, Metres(136.0));
    let negated: f64 = -same;
    let add = |left, right| left + right;
    assert_eq!((negated, add(Metres(1.0), Metres(1.0))), (-136.0, Metres(2.0)));
}

#[test]
fn a_closure_takes_what_cannot_be_cloned_and_borrows_a_tensor() {
    #[op]
    fn run(start: Metres, x: &Tensor) -> (Option<Metres>, Metres, Tensor) {
        let (extra, scale) = (Metres(5.0), x.clone());
        let more = Metres(7.0);
        let once = move || Ruler.apply(more);
        let shift = x.clone();
        let often = |n: i32| n * scale + shift;
        (Some(extra).map(|extra| start + extra), once(), often(1) + often(2) + scale)
    }
    let (sum, more, y) = run(Metres(1.0), &tensor!([1.0]));
    assert_eq!((sum, more, values(y)), (Some(Metres(6.0)), Metres(7.0), vec![6.0]));
}

#[test]
fn a_value_with_one_use_is_not_cloned() {
    #[op]
    fn owners(shared: std::rc::Rc<()>) -> usize {
        std::rc::Rc::strong_count(&Ruler.apply(shared))
    }
    #[op]
    fn converted(x: impl Into<Tensor>, key: impl Into<Key>) -> Tensor {
        relu(x) * bernoulli(key, [1], 1.0)
    }
    assert_eq!(owners(Default::default()), 1);
    assert_eq!(values(converted(2.0, Key::new(0))), [2.0]);
}

#[test]
#[op]
fn another_type_is_given_its_arrays_and_its_borrows() {
    struct Log;
    impl Log {
        fn apply(&self, lines: &mut Vec<u8>) {
            lines.push(1);
        }
    }
    let mut holder = (&mut Vec::new(),);
    Log.apply(holder.0);
    Log.apply(holder.0);
    let lines = &mut holder.0;
    Log.apply(lines);
    Log.apply(lines);
    let (precise, words) = (Ruler.apply([0.1, 0.2]), Ruler.apply(["a", "b"]));
    let walked = Metres(1.0) + [3.0, 4.0] + [5.0, 12.0];
    assert_eq!((lines.len(), precise, words, walked), (4, [0.1f64, 0.2], ["a", "b"], Metres(19.0)));

    // Beside a tensor whose type the text does not show, an array is still a tensor of f32.
    let (w, x) = (Box::new(ones("2 -> 1", DType::F32)), Ruler.apply(tensor!([1.0])));
    let mut y = w.apply([1.0, 2.0]) + ([[1, 0.5]] * x + [1.0]);
    y += [1.0];
    assert_eq!(values(y), [6.0, 5.5]);
}

#[test]
#[op]
fn the_right_side_is_coerced() {
    struct Names {
        first: String,
        last: Box<str>,
    }
    let names = Names { first: "a".into(), last: "b".into() };
    let (borrowed, owned) = (&names.first, [&names.first]);
    let mut text = String::new() + borrowed + &names.last + owned[0];
    text += borrowed;
    text += owned[0];
    let join = |start: &str| start.to_owned() + borrowed + owned[0];
    let joined = join(&text);
    let is_same = Some("a") == Some(&names.first) && text.as_bytes().get(..1) == Some(b"a");
    let is_long = 3usize < "4".parse().unwrap();
    assert_eq!((joined.as_str(), is_same, is_long), ("abaaaaa", true, true));
}

#[test]
#[op]
fn types_are_inferred_as_late_as_in_rust() {
    const WIDTH: usize = 2;
    let (mut last, mut gaps) = (None, Vec::new());
    for cell in [1u8, 4, 9] {
        if let Some(before) = last {
            gaps.push(cell - before);
        }
        last = Some(cell);
    }
    let (one, two) = (1, 2);
    let promoted: &'static usize = &(WIDTH * WIDTH + 1);
    assert_eq!((gaps[two - one], *promoted), (5, 5));
}

#[test]
#[op]
fn a_comparison_reads_its_left_side_first() {
    struct Cursor(usize);
    impl Cursor {
        fn advance(&mut self) -> usize {
            self.0 += 1;
            self.0
        }
    }
    let (mut cursor, mut name) = (Cursor(0), String::from("a"));
    let has_moved = cursor.0 < cursor.advance();
    name.push('b');
    let is_lower = name == name.to_lowercase();
    assert_eq!((has_moved, is_lower), (true, true));
}

#[test]
#[op]
fn standard_macros_hold_tensor_code() -> einfach::Result<()> {
    let (a, b, n) = (tensor!([1, 2]), tensor!([3, 4]), 2);
    assert!(einsum("i;i=>", a, b).item::<i32>()? > 10);
    assert_eq!((a + b).to_vec::<i32>()?, [4, 6], "{}", a * b);
    debug_assert_ne!((a < b).to_vec::<bool>()?, [false; 2]);
    std::assert!(matches!(zeros("{n}", DType::I32).shape(), Ok(shape) if shape == (a + b).shape()?,));
    let (sum, product) = dbg!(a + b, dbg!(a * b));
    assert_eq!(std::format!("{}", format_args!("{}", (sum - product).sum().item::<i32>()?)), "-1");
    // An assertion may expect the mistake that the compiler would otherwise find.
    let three: Tensor<"3"> = range(3);
    assert!(einsum("ij=>", three).shape().is_err());
    Ok(())
}

#[test]
#[should_panic(expected = "assertion failed: (x + x).item::<i32>().unwrap() < limit * 2")]
#[op]
fn an_assertion_quotes_what_was_written() {
    let (x, limit) = (tensor!([1]), 1);
    assert!((x + x).item::<i32>().unwrap() < limit * 2);
}

#[test]
fn a_check_of_shapes_lets_labels_be_equal_afterwards() {
    #[op]
    fn asserted(a: &Tensor<"s">, b: &Tensor<"t">) -> Tensor {
        assert_eq!(a.shape().ok(), b.shape().ok());
        einsum("i;i=>", a, b)
    }
    #[op]
    fn refused(a: &Tensor<"s">, b: &Tensor<"t">, is_alike: bool) -> Result<Tensor, &'static str> {
        if !is_alike {
            Err("they differ")?;
        }
        Ok(einsum("i;i=>", a, b))
    }
    let a = tensor!([1.0, 2.0]);
    assert_eq!(values(asserted(&a, &a) + refused(&a, &a, true).unwrap()), [10.0]);
}

mod namesakes {
    use einfach::op;

    fn concat(a: &str, b: &str) -> String {
        [a, b].concat()
    }

    fn mean(a: f64, b: f64, c: f64) -> f64 {
        (a + b + c) / 3.0
    }

    struct Template;

    impl Template {
        fn reshape(&self, text: &str) -> String {
            text.into()
        }

        fn with_shape(&self, text: impl Into<String>) -> String {
            text.into()
        }
    }

    #[test]
    #[op]
    fn a_namesake_gets_its_arguments_as_they_are_written() {
        let rows = 2;
        assert_eq!((concat("a", "b"), mean(1.0, 2.0, 6.0), rows), ("ab".into(), 3.0, 2));
        assert_eq!(Template.reshape("{rows} | 3") + &Template.with_shape("{rows}"), "{rows} | 3{rows}");
        assert_eq!(Template.reshape("{unknown}") + &Template.reshape("<{rows}>"), "{unknown}<{rows}>");
    }
}
