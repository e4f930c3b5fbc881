//! A call is held to the declarations of the function that Rust calls, and of no other. Each program here is correct,
//! and would be refused if `vector`, which takes three cells, were taken for its callee.

#![deny(deprecated)]

use einfach::prelude::*;

fn pair() -> Tensor {
    ones("2", DType::F32)
}

#[track_caller]
fn runs(tree: impl Tree) {
    tree.eval().map(drop).unwrap();
}

#[op]
fn vector(x: &Tensor<"3">) -> Tensor<"3"> {
    x.clone()
}

mod strict {
    pub(crate) use super::vector;
}

mod loose {
    pub fn vector(x: &einfach::Tensor) -> einfach::Tensor {
        x.clone()
    }
}

macro_rules! define_vector {
    () => {
        fn vector(x: &Tensor) -> Tensor {
            x.clone()
        }
    };
}

#[test]
#[op]
fn a_variable_or_an_inner_item_hides_the_function() {
    fn by_argument(vector: impl Fn(&Tensor) -> Tensor, x: &Tensor<"2">) -> Tensor {
        vector(x)
    }
    let x: Tensor<"2"> = pair();
    runs(by_argument(Tensor::clone, &x));
    {
        let vector = |x: &Tensor| x.clone();
        runs(vector(&x));
    }
    {
        runs(vector(&x));
        use loose::*;
    }
    {
        define_vector!();
        runs(vector(&x));
    }
    runs(strict::vector(&ones("3", DType::F32)));
}

#[test]
fn a_variable_outside_the_macro_hides_it_too() {
    let vector = |x: &Tensor| x.clone();
    runs(tensor!(vector(&ones("2", DType::F32))));
}

mod by_macro {
    #[allow(unused_imports)]
    use super::strict::*;
    use einfach::prelude::*;

    define_vector!();

    #[test]
    #[op]
    fn an_item_of_a_macro_hides_a_glob() {
        super::runs(vector(&ones("2", DType::F32)));
    }
}

mod by_cfg {
    use super::loose::*;
    use einfach::prelude::*;

    #[cfg(not(test))]
    #[op]
    fn vector(x: &Tensor<"3">) -> Tensor {
        x.clone()
    }

    #[cfg(not(test))]
    const WIDTH: usize = 3;
    #[cfg(test)]
    const WIDTH: usize = 2;

    #[test]
    #[op]
    fn what_cfg_may_remove_is_not_trusted() {
        let x = ones("{WIDTH}", DType::F32);
        #[cfg(not(test))]
        super::vector(&x);
        #[cfg(test)]
        let _: Tensor<"2"> = x;
        super::runs(vector(&x));
    }
}

mod by_privacy {
    mod hidden {
        #[allow(unused_imports)]
        use crate::vector;
    }
    mod made {
        macro_rules! export {
            () => {
                pub use crate::loose::vector;
            };
        }
        export!();
    }
    use einfach::prelude::*;
    #[allow(unused_imports)]
    use hidden::*;
    use made::*;

    #[test]
    #[op]
    fn a_glob_brings_nothing_private() {
        super::runs(vector(&ones("2", DType::F32)));
    }
}

struct Strict;
struct Loose;

trait Layer {
    fn vector(&self, x: &Tensor) -> Tensor;
}

#[op]
impl Layer for Strict {
    fn vector(&self, x: &Tensor<"3">) -> Tensor {
        x.clone()
    }
}

impl Layer for Loose {
    fn vector(&self, x: &Tensor) -> Tensor {
        x.clone()
    }
}

impl std::ops::Deref for Strict {
    type Target = Loose;

    fn deref(&self) -> &Loose {
        &Loose
    }
}

struct Generic<T>(T);

impl<Strict: Layer> Generic<Strict> {
    #[op]
    fn run(&self, other: &Strict, x: &Tensor<"2">) -> Tensor {
        self.0.vector(x) + other.vector(x) + Strict::vector(other, x)
    }
}

#[test]
#[op]
fn a_method_is_that_of_the_type_that_rust_sees() {
    fn run(strict: &Strict, x: &Tensor<"2">) -> [Tensor; 3] {
        let coerced: &Loose = strict;
        let (inner,): (&Loose,) = (strict,);
        [coerced.vector(x), inner.vector(x), (**strict).vector(x)]
    }
    runs(run(&Strict, &pair()));
    runs(Generic(Loose).run(&Loose, &pair()));
}

#[op]
fn rows(x: &Tensor<"b | c">) -> Tensor<"b |"> {
    sum("b | c => b |", x)
}

#[op]
fn plain(x: &Tensor<"m, n">) -> Tensor<"m"> {
    sum("mn=>m", x)
}

#[test]
#[op]
fn wrapped_data_may_have_other_kinds_in_each_call() {
    fn run(x: &Tensor) {
        let doubled = x * 2;
        runs(rows(&doubled));
        runs(plain(&doubled));
        runs(rows(x));
        runs(plain(x));
    }
    run(&tensor!([[1.0, 2.0]]));
}

#[test]
#[op]
fn a_hole_may_be_a_label_and_a_condition_may_test_it() {
    const WIDTH: usize = 3;
    fn residual(p: &Params, x: &Tensor<"b | c">, width: usize) -> Tensor<"b | c"> {
        let first = x + einfach::nn::linear(&p.scope(0), x, WIDTH);
        let second = einfach::nn::linear(&p.scope(1), &first, width);
        if WIDTH == 4 {
            let _: Tensor<"b | 4"> = einfach::nn::linear(&p.scope(2), &first, WIDTH);
        }
        second
    }
    runs(Params::init(0, |p| residual(p, &ones("2 | 3", DType::F32), 3)).unwrap());
}

#[test]
#[op]
fn what_may_have_changed_is_not_remembered() {
    struct Config {
        width: usize,
    }
    fn grow(x: &mut Tensor) {
        *x = ones("3", DType::F32);
    }
    fn widen(config: &mut Config) -> (Tensor<"2">, Tensor<"3">) {
        let first = ones("{config.width}", DType::F32);
        config.width += 1;
        (first, ones("{config.width}", DType::F32))
    }
    runs(widen(&mut Config { width: 2 }));
    let mut x = ones("2", DType::F32);
    grow(&mut x);
    runs(vector(&x));
    x = ones("2", DType::F32);
    for _ in 0..1 {
        x = ones("3", DType::F32);
    }
    runs(vector(&x));
    x = ones("2", DType::F32);
    runs(x.clone());
    x.clone_from(&ones("3", DType::F32));
    runs(vector(&x));
    x = ones("1", DType::F32);
    x += ones("3", DType::F32);
    runs(vector(&x));
    x = ones("2", DType::F32);
    runs(x.clone());
    (x, _) = (ones("3", DType::F32), 0);
    runs(vector(&x));
    let mut n = 2;
    let two = ones("{n}", DType::F32);
    n += 1;
    let _: (Tensor<"2">, Tensor<"3">) = (two, ones("{n}", DType::F32));
}

#[test]
#[op]
fn an_error_that_is_asked_for_is_left_to_run_time() {
    let message = vector(&ones("2", DType::F32)).eval().unwrap_err().message();
    assert!(message.starts_with("`x` of `vector` does not have its declared shape"), "{message}");
}

mod lenient {
    pub fn take(_: &str, table: &einfach::Tensor, _: &einfach::Tensor) -> einfach::Tensor {
        table.clone()
    }
}

#[test]
#[op]
fn a_module_of_the_users_may_be_named_like_one_of_ours() {
    runs(lenient::take("no spec", &pair(), &pair()));
}

#[test]
#[op]
fn an_operation_in_a_module_takes_its_operands_one_by_one_under_any_name() {
    use einfach::lenient::take as pick;
    let (table, at) = (tensor!([[1, 2], [3, 4]]), tensor!([-1, 5]));
    assert_eq!(pick("[i], [j]; s; s => s", table, at, at).to_vec::<i32>().unwrap(), [1, 4]);
}

#[test]
#[op]
fn an_assertion_may_make_two_labels_equal() {
    fn add(x: &Tensor<"m">, y: &Tensor<"n">) -> Tensor<"m"> {
        assert_eq!(m, n);
        x + y
    }
    runs(add(&pair(), &pair()));
}

#[test]
#[op]
fn a_static_may_hold_a_struct_with_declared_fields() {
    struct Table {
        cells: Tensor<"2">,
    }
    static TABLE: std::sync::LazyLock<Table> = std::sync::LazyLock::new(|| Table { cells: pair() });
    runs(TABLE.cells.clone());
}

mod circular {
    pub mod left {
        pub use super::right::*;
        pub fn same(x: &einfach::Tensor) -> einfach::Tensor {
            x.clone()
        }
    }
    pub mod right {
        pub use super::left::*;
        pub use crate::loose::vector;
    }
}

#[test]
#[op]
fn globs_may_go_round_in_a_circle() {
    use circular::{left, right};
    runs(left::vector(&right::same(&ones("2", DType::F32))));
}
