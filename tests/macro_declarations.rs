//! Every declaration is checked, whatever becomes of its value, and labels have the scopes of variables.

use einfach::prelude::*;
use einfach::{Options, Result, SavedProgram};

/// A vector whose shape is known at once, one that is wrapped, and one that only the solver knows.
fn vectors(length: usize) -> [Tensor; 3] {
    let wrapped = Tensor::from(vec![1.0f32; length]);
    [ones([length], DType::F32), wrapped.clone(), einsum("i=>i", wrapped)]
}

/// Checks that `run` takes two vectors of one length, and blames the declaration for two that differ.
#[track_caller]
fn checks<T>(run: impl Fn(&Tensor, &Tensor) -> Result<T>) {
    for x in vectors(2) {
        for (same, longer) in vectors(2).into_iter().zip(vectors(3)) {
            run(&x, &same).map(drop).unwrap();
            let error = run(&x, &longer).map(drop).unwrap_err();
            assert!(error.message().contains("does not have its declared shape"), "{error}");
            assert_eq!(error.location().file(), file!());
        }
    }
}

#[test]
fn an_unused_declaration_is_checked() {
    #[op]
    fn run(x: &Tensor<"n">, y: Tensor, place: usize) -> Tensor {
        match place {
            0 => {
                let _: Tensor<"n"> = y;
                drop(y);
            }
            1 => {
                for turn in 0..100 {
                    let _each: Tensor<"n"> = if turn == 10 { y * 2 } else { x * 2 };
                }
            }
            2 => {
                let _early: Option<&Tensor<"n">> = Some(&y);
                return ones([1], DType::F32);
            }
            3 => [&y].into_iter().for_each(|_each: &Tensor<"n">| {}),
            4 => return Some(&y).map(|_each: &Tensor<"n">| x.sum()).unwrap(),
            _ => {
                return scan(x.clone(), range(2).rebatch(), |carry, _| {
                    let _inside: Tensor<"n"> = y.clone();
                    (carry, ())
                })
                .0;
            }
        }
        x * 2
    }
    #[op]
    fn ignoring(x: &Tensor<"n">, _y: &Tensor<"n">) -> Tensor {
        x * 2
    }
    for place in 0..6 {
        checks(|x, y| run(x, y.clone(), place).eval());
    }
    checks(|x, y| ignoring(x, y).eval());
    checks(|x, y| jit(|(x, y)| ignoring(&x, &y)).call((x.clone(), y.clone())));
    checks(|x, y| tensor! { let (_x, _y): (&Tensor<"n">, &Tensor<"n">) = (x, y); range(1) }.eval());
}

#[test]
fn any_result_carries_a_failed_declaration() {
    struct Plain {
        total: Tensor,
        _name: &'static str,
    }
    enum Either {
        Left(Tensor, #[allow(dead_code)] char),
    }
    #[op]
    fn plain(x: &Tensor<"n">, _y: &Tensor<"n">) -> Plain {
        Plain { total: x.sum(), _name: "total" }
    }
    #[op]
    fn variant(x: &Tensor<"n">, _y: &Tensor<"n">) -> Option<Either> {
        Some(Either::Left(x.sum(), 'x'))
    }
    #[op]
    fn mixed(x: &Tensor<"n">, _y: &Tensor<"n">) -> (usize, Vec<Tensor>, impl Iterator<Item = u8> + use<>) {
        (1, vec![x.sum()], 0..3)
    }
    #[op]
    fn number(x: &Tensor<"n">, _y: &Tensor<"n">) -> Result<f32> {
        x.sum().item()
    }
    #[op]
    fn nothing(_x: &Tensor<"n">, _y: &Tensor<"n">) -> anyhow::Result<()> {
        Ok(())
    }
    #[op]
    fn foreign(x: &Tensor<"n">, _y: &Tensor<"n">) -> Result<Tensor, String> {
        x.sum().eval().map_err(|error| error.to_string())
    }
    checks(|x, y| plain(x, y).total.eval());
    checks(|x, y| variant(x, y).map(|Either::Left(total, _)| total).eval());
    checks(|x, y| mixed(x, y).1.eval());
    checks(number);
    checks(|x, y| nothing(x, y).map_err(|error| error.downcast().unwrap()));
    checks(|x, y| foreign(x, y).unwrap().eval());
    checks(tensor!(|x: &Tensor<"n">, _y: &Tensor<"n">| x.sum().item::<f32>()));
}

#[test]
fn a_function_with_no_way_to_fail_fails_the_next_read_unless_the_mistake_is_in_sight() {
    #[op]
    fn count(_x: &Tensor<"n">, _y: &Tensor<"n">) -> usize {
        2
    }
    #[op]
    fn fits(x: &Tensor<"2">, y: &Tensor<"2">) -> bool {
        (x + y).eval().is_ok()
    }
    #[op]
    fn keep(x: &Tensor<"2">, kept: &mut Vec<Tensor>) {
        kept.push(x * 2);
    }
    let fails_next_read = |run: &dyn Fn()| {
        run();
        let message = range(2).to_vec::<i32>().unwrap_err().message();
        assert!(message.contains("does not have its declared shape"), "{message}");
        assert!(range(2).eval().is_ok());
    };
    for (x, longer) in vectors(2).into_iter().zip(vectors(3)) {
        assert_eq!((count(&x, &x), fits(&x, &x), fits(&longer, &longer)), (2, true, false));
        fails_next_read(&|| _ = count(&x, &longer));
        fails_next_read(&|| {
            tensor! { let _unused: Tensor<"2"> = longer.clone(); }
        });
        let mut kept = Vec::new();
        keep(&longer, &mut kept);
        assert!(kept.eval().is_err());
    }
}

#[test]
fn an_unused_declaration_sizes_a_parameter_and_checks_a_dynamic_axis() -> Result<()> {
    #[op]
    fn layer(p: &Params, x: &Tensor) -> Tensor {
        let y = p.param("w").apply(x);
        let _: Tensor<"... | 5"> = y;
        relu(y)
    }
    #[op]
    fn bias(p: &Params) -> Tensor {
        let _: Tensor<"3"> = p.param("other");
        p.param("b")
    }
    let x = ones("2 | 4", DType::F32);
    let params = Params::init(0, |p| layer(p, &x) + bias(p))?;
    assert_eq!(["w", "b", "other"].map(|name| params.param(name).shape().unwrap()), ["4->5", "5", "3"]);

    #[op]
    fn first(x: &Tensor<"n">, _y: &Tensor<"n">) -> Tensor {
        x * 2
    }
    let mut saved = SavedProgram::new();
    saved.define("f", |io| {
        let (x, y) = (io.input("x", "a", DType::F32), io.input("y", "b", DType::F32));
        io.output("z", first(&x, &y));
    })?;
    let folder = tempfile::tempdir().unwrap();
    saved.save(folder.path().join("f.safetensors"))?;
    let saved = SavedProgram::load(folder.path().join("f.safetensors"))?;
    assert!(saved.compile("f", &[("a", 2), ("b", 2)], Options::new()).is_ok());
    assert!(saved.compile("f", &[("a", 2), ("b", 3)], Options::new()).is_err());
    Ok(())
}

#[test]
fn a_declaration_changes_no_value_and_no_gradient() -> Result<()> {
    #[op]
    fn cubed(x: &Tensor<"n">, _y: &Tensor<"n">) -> Tensor<"n"> {
        x * x * x
    }
    for x in vectors(2).map(|x| x * 2) {
        for y in vectors(2) {
            let z = cubed(&x, &y);
            assert_eq!(
                (z.to_vec::<f32>()?, z.sum().grad(&x).to_vec::<f32>()?),
                (vec![8.0; 2], vec![12.0; 2])
            );
        }
    }
    Ok(())
}

#[test]
fn a_declared_reference_may_be_returned_or_stored() {
    #[op]
    fn first<'a>(x: &'a Tensor<"n">, y: &'a Tensor<"n">) -> &'a Tensor {
        [x, y][0]
    }
    #[op]
    fn declared<'a>(_x: &Tensor<"n">, y: &'a Tensor) -> &'a Tensor<"n"> {
        y
    }
    #[op]
    fn last(all: &[Tensor<"n">]) -> Option<&Tensor> {
        all.last()
    }
    #[op]
    fn later<'a>(x: &'a Tensor<"b | c">) -> impl Fn(&Tensor) -> Tensor + 'a {
        move |y| x * y.sum()
    }
    #[op]
    fn both(x: &Tensor<"b | c">) -> (&Tensor, Tensor) {
        (x, x * 2)
    }
    #[op]
    fn chosen(x: &Tensor<"n">, y: &Tensor) -> Tensor {
        let mut best = x;
        for candidate in [y, x] {
            let candidate: &Tensor<"n"> = candidate;
            best = candidate;
        }
        best * 2
    }
    checks(|x, y| first(x, y).shape());
    checks(|x, y| declared(x, y).shape());
    checks(|x, y| last(&[x.clone(), y.clone()]).unwrap().shape());
    checks(|x, y| chosen(x, y).shape());
    let x = tensor!([[1.0, 2.0]]);
    assert_eq!(later(&x)(&range(3)).to_vec::<f32>().unwrap(), [3.0, 6.0]);
    assert_eq!(both(&x).1.shape().unwrap(), "1|2");
    let y = range(2);
    assert!(std::ptr::eq(first(&y, &range(2)), &y));
}

#[test]
#[op]
fn a_label_ends_with_its_block() -> Result<()> {
    let (mut x, mut sizes) = (range(8), Vec::new());
    while x.shape()?.cells() > 1 {
        let half: Tensor<"n"> = einsum("(n, two:2) => n", x);
        sizes.push(dim(n).item::<i32>()?);
        x = half;
    }
    {
        let _two: Tensor<"2"> = range(2);
        let _first: Tensor<"n"> = _two;
    }
    let three: Tensor<"3"> = range(3);
    let _second: Tensor<"n"> = three;
    assert_eq!((sizes, x.item::<i32>()?, dim(n).item::<i32>()?), (vec![4, 2, 1], 28, 3));
    Ok(())
}

#[test]
fn a_result_sees_the_labels_of_the_branch_that_gives_it() {
    #[op]
    fn run(x: &Tensor, y: &Tensor, is_first: bool) -> Tensor<"m"> {
        if is_first {
            let _x: &Tensor<"m"> = x;
            y.clone()
        } else {
            unimplemented!()
        }
    }
    checks(|x, y| run(x, y, true).eval());
}

#[test]
fn a_closure_captures_only_the_labels_that_it_uses() {
    #[op]
    fn averager(_x: &Tensor<"n">) -> Jit<Tensor, Tensor> {
        jit(|y: Tensor<"m">| y.sum() / dim(m))
    }
    #[op]
    fn read(all: &[Tensor<"n">]) -> (Vec<f32>, Box<dyn Fn() -> usize>) {
        let totals = all.iter().map(|x: &Tensor<"n">| x.sum().item().unwrap()).collect();
        (totals, Box::new(|| 1))
    }
    let x = tensor!([1.0, 3.0]);
    assert_eq!(averager(&x).call(x.clone()).unwrap().item::<f32>().unwrap(), 2.0);
    assert_eq!(read(&[x]).0, [4.0]);
}

#[test]
fn an_async_block_has_labels_of_its_own() {
    #[op]
    async fn run(x: Tensor<"n">, y: Tensor) -> Tensor {
        let checked = async move {
            let _y: Tensor<"n"> = y;
            range(1)
        };
        checked.await + x * dim(n)
    }
    fn wait(future: impl Future<Output = Tensor> + Send) -> Tensor {
        let mut context = std::task::Context::from_waker(std::task::Waker::noop());
        let std::task::Poll::Ready(y) = std::pin::pin!(future).poll(&mut context) else { panic!() };
        y
    }
    checks(|x, y| wait(run(x.clone(), y.clone())).eval());
}
