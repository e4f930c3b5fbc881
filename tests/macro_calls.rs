//! At run time: who is blamed for a declaration, declared fields, and labels as numbers.

use einfach::prelude::*;
use einfach::{Error, Result, nn};

fn lines(error: &Error) -> (u32, Vec<u32>) {
    assert_eq!(error.location().file(), file!(), "{error}");
    (error.location().line(), error.related_locations().iter().map(|at| at.line()).collect())
}

const WEIGHTED: u32 = line!() + 2;
#[op]
fn weighted(x: &Tensor<"b | c">, weights: &Tensor<"b |">) -> Tensor<"c"> {
    einsum("b | c; b | => c", x, weights) + ones_like(x).reshape([5, 7]).sum()
}

#[test]
fn a_broken_argument_is_blamed_on_the_call() {
    let line = line!();
    let x = ones("5 | 7", DType::F32);
    let weights = ones("4 |", DType::F32);
    let error = weighted(&x, &relu(&weights)).shape().unwrap_err();
    assert_eq!(lines(&error), (line + 3, vec![WEIGHTED, line + 2, line + 1]));
    let message = error.message();
    assert!(message.starts_with("`weights` of `weighted` does not have its declared shape"), "{message}");
    assert!(
        message.contains("the tensor is `4|`")
            && message.contains("`x` of `weighted` is declared \"b | c\", and is `5|7`"),
        "{message}"
    );

    // Here only the solver can tell.
    let pending = einsum("b|c=>b|c", Tensor::from_vec(vec![0f32; 35], [5, 7]));
    let error = weighted(&pending, &weights).shape().unwrap_err();
    assert_eq!(error.location().line(), line!() - 1);
    assert!(error.message().contains("`5|7`") && error.message().contains("`4|`"), "{error}");
}

#[test]
fn a_mistake_in_the_body_keeps_its_own_line() {
    let error = weighted(&ones("4 | 7", DType::F32), &ones("4 |", DType::F32)).shape().unwrap_err();
    assert_eq!(lines(&error).0, WEIGHTED + 1);
}

#[test]
fn a_function_that_is_passed_as_a_value_blames_its_declaration() {
    #[op]
    fn pair(x: &Tensor<"2">) -> Tensor {
        x.clone()
    }
    let results: Vec<Tensor> = [range(3)].iter().map(pair).collect();
    assert_eq!(lines(&results.eval().unwrap_err()).0, line!() - 4);
}

#[test]
fn a_function_that_blames_its_caller_still_borrows_and_returns_as_it_did() -> Result<()> {
    struct Store(Vec<Tensor>);
    #[op]
    impl Store {
        fn push(&mut self, x: Tensor<"2">) -> &mut Tensor {
            self.0.push(x);
            self.0.last_mut().unwrap()
        }

        fn into_total(self, x: &Tensor<"2">) -> Result<Box<dyn ToString>> {
            let total = (self.0[0] + x).sum().item::<i32>()?;
            if total < 0 {
                return Ok(Box::new("negative"));
            }
            Ok(Box::new(total))
        }
    }
    let mut store = Store(Vec::new());
    *store.push(range(2)) *= 5;
    assert_eq!(store.into_total(&range(2))?.to_string(), "6");
    Ok(())
}

#[test]
fn a_declaration_on_a_known_shape_adds_no_node() {
    #[op]
    fn same(x: Tensor<"b | c">) -> Tensor<"b | c"> {
        x
    }
    let x = exp(ones("2 | 3", DType::F32));
    assert_eq!(format!("{:?}", same(x.clone())), format!("{x:?}"));
}

#[op]
#[derive(Clone, Tree)]
struct Samples {
    images: Tensor<"b | c">,
    labels: Tensor<"b |">,
    weights: Option<Tensor<"b |">>,
}

#[derive(Tree)]
#[op]
struct Dense(Tensor<"i -> o">, Vec<(Tensor<"o">, Tensor)>);

#[op]
impl Dense {
    fn of(&self, x: &Tensor<"b | 2">) -> Tensor {
        self.0.apply(x) + self.1[0].0
    }
}

#[op]
fn total(samples: &Samples) -> Tensor<""> {
    let Samples { images, labels, .. } = samples;
    einsum("b | c; b | =>", images, labels)
}

#[test]
fn declared_fields_are_checked_where_the_struct_is_built_or_passed() -> Result<()> {
    #[op]
    fn build(images: Tensor, labels: Tensor) -> Samples {
        Samples { images, labels, weights: None }
    }
    let samples = build(tensor!([[1.0, 2.0], [3.0, 4.0]]), tensor!([1.0, 0.0]));
    assert_eq!((samples.images.shape()?.to_string(), total(&samples).item::<f32>()?), ("2|2".into(), 3.0));
    assert_eq!(jit(|samples: Samples| total(&samples)).call(samples.clone())?.item::<f32>()?, 3.0);

    let error = build(samples.images.clone(), tensor!([1.0])).eval().map(drop).unwrap_err();
    assert!(error.message().starts_with("`labels` of `Samples` does not have its declared shape"), "{error}");

    let error =
        total(&Samples { weights: Some(ones("3 |", DType::F32)), ..samples.clone() }).eval().unwrap_err();
    assert_eq!(lines(&error).0, line!() - 1);
    assert!(error.message().starts_with("`weights` of `Samples`"), "{error}");

    let dense = |bias| Dense(ones("2 -> 3", DType::F32), vec![(ones([bias], DType::F32), range(9))]);
    assert_eq!(dense(3).of(&samples.images).shape()?, "2|3");
    assert!(dense(1).of(&samples.images).shape().is_err());
    Ok(())
}

#[test]
fn a_label_is_a_number_for_a_loop_a_hole_and_a_width() -> Result<()> {
    struct Sizes {
        t: usize,
    }
    #[op]
    fn block(p: &Params, x: &Tensor<"t | x, c">) -> Tensor<"t | c"> {
        let mut total = zeros("{t} | {c}", DType::F32);
        for column in 0..dim(x) as usize {
            total += einsum("t | {column}, c:{c} => t | c", x);
        }
        let wide = nn::linear(&p.scope("up"), &total, 4 * c);
        let gains: Vec<Tensor> =
            (0..Sizes { t }.t).map(|step| ones("{c}", DType::F32) * (step + c)).collect();
        nn::linear(&p.scope("down"), &wide, c) * gains[t - 1]
    }
    let x = ones("2 | 5, 3", DType::F32);
    // The second block gets a tensor whose history has parameters without shapes yet.
    let model = |p: &Params| block(&p.scope(1), &einsum("t | c => t | 0, c", block(&p.scope(0), &x)));
    let params = Params::init(0, model)?;
    assert_eq!([params.param("1.up.weight").shape()?, model(&params).shape()?], ["3->12", "2|3"]);
    Ok(())
}

#[test]
fn a_variable_or_an_item_comes_before_a_label() {
    const N: usize = 7;
    fn twice(n: usize) -> usize {
        2 * n
    }
    #[op]
    fn sizes(_x: &Tensor<"a, b, N, twice">, b: usize) -> [usize; 4] {
        [a, b, N, (1..2).map(twice).sum()]
    }
    assert_eq!(sizes(&ones([3, 4, 5, 6], DType::F32), 9), [3, 9, 7, 2]);
}

#[test]
fn a_label_without_a_size_yet_fails_the_function() {
    #[op]
    fn layer(p: &Params) -> Tensor {
        let w: Tensor<"n"> = p.param("w");
        w + ones([n + 1], DType::F32).reshape([7])
    }
    let error = Params::init(0, layer).unwrap_err();
    assert!(error.message().contains("`n` is used as a `usize`"), "{error}");
}

#[test]
fn a_compiled_function_sees_each_size_of_a_label() -> Result<()> {
    let scaled = jit(tensor!(|x: Tensor<"n">| x.sum() * (dim(n) as usize % 5) as f32));
    for n in 1..40 {
        assert_eq!(scaled.call(ones([n], DType::F32))?.item::<f32>()?, (n * (n % 5)) as f32);
    }
    Ok(())
}
