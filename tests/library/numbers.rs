//! Numbers keep the digits of f64 until they meet a float tensor, by every route.

use einfach::SavedProgram;
use einfach::prelude::*;

use crate::check::*;

/// Ways to the number 0.1, or to cells of it.
fn tenths() -> Vec<Tensor> {
    let (yes, tenth) = (vector(&[true]), || Tensor::from(0.1));
    let identity = jit(|x: Tensor| x * 1);
    let mut state = Tensor::from(0.0);
    jit(|(sum, x): (Tensor, Tensor)| (sum + x, ())).update(&mut state, tenth()).unwrap();
    let read = &yes * 0.1;
    read.to_vec::<f32>().unwrap();
    let captured = &yes * 0.1;
    vec![
        &yes * 0.1,
        vector(&[1u8]) / 10.0,
        select(&yes, 0.1, 0.2),
        cond(yes.any(), tenth, || 0.into()),
        cond(!yes.any(), || 0.into(), tenth),
        scan(tenth(), yes.clone(), |carry, _| (carry.clone(), carry)).1,
        while_loop(tenth() * 4, |x| greater(x, 0.15), |x| x / 2),
        vmap(yes.clone(), |flag| flag * 0.1),
        checkpoint(tenth),
        identity.call(tenth()).unwrap(),
        identity.call(&yes * 0.1).unwrap(),
        jit(move |()| &captured * 1).call(()).unwrap(),
        state,
        read,
        tenth().eval().unwrap(),
        (&yes * 0.1).eval().unwrap().to(&Device::cpu()).to(&DEVICE),
        take("[v]; s => s", stack(Output, [0.3, 0.1]), vector(&[1])),
        sort("i", &yes * 0.1).slice(s![..1]),
        tril("ij", einsum("i=>ii", &yes * 0.1), 0).sum(),
        einmap("i=>", (&yes,), |flag| flag * 0.1),
        vector(&[1, 0, 0, 0, 0, 0, 0, 0, 0, 0]).mean(),
        recip(vector(&[10])),
    ]
}

#[test]
fn a_float_keeps_its_digits_and_takes_the_type_that_it_meets() {
    for (route, tenth) in tenths().into_iter().enumerate() {
        assert_eq!(values(&(&tenth * vector(&[1.0f64]))), [0.1], "route {route}");
        assert_eq!(tenth.to_vec::<f32>().unwrap(), [0.1], "route {route}");
        assert_eq!(tenth.dtype().unwrap(), DType::F32, "route {route}");
        assert_eq!((tenth * typed(&[1.0], &[1], DType::BF16)).dtype().unwrap(), DType::BF16, "route {route}");
    }
}

#[test]
fn a_carry_takes_the_type_that_its_step_gives() {
    let xs = vector(&[0.1f64, 0.2]);
    assert_cells(&scan(Tensor::from(0.1), xs.clone(), |sum, x| (sum + x, ())).0, &[0.1 + 0.1 + 0.2]);
    assert_cells(&cond(vector(&[true]).any(), || 0.1.into(), || xs.sum()), &[0.1]);
    let rate = Tensor::from(0.1);
    assert_cells(&(&rate * &rate * xs.max()).grad(&rate), &[0.2 * 0.1 + 0.2 * 0.1]);
}

#[test]
fn numbers_that_jit_is_given_meet_tensors_as_literals_do() {
    let add = jit(|(x, n): (Tensor, Tensor)| x + n);
    assert_eq!(add.call((vector(&[1u8]), 2.into())).unwrap().to_vec::<u8>().unwrap(), [3]);
    assert_cells(&add.call((vector(&[1i64]), (1i64 << 40).into())).unwrap(), &[2f64.powi(40) + 1.0]);
    let error = add.call((vector(&[1u8]), 300.into())).unwrap_err();
    assert!(error.message().contains("300 does not fit in u8"), "{error}");
    let is = jit(|(x, n): (Tensor, Tensor)| equal(x, n));
    assert_cells(&is.call((typed(&[0.1], &[1], DType::F16), 0.1.into())).unwrap(), &[1.0]);
    assert!(Tensor::from(300).item::<u8>().is_err() && (Tensor::from(299) + 1).item::<u8>().is_err());
}

#[test]
fn a_saved_program_keeps_the_digits_of_the_numbers_that_it_captured() {
    let tenth = (vector(&[true]) * 0.1).eval().unwrap();
    let (mut saved, folder) = (SavedProgram::new(), tempfile::tempdir().unwrap());
    saved
        .define("main", |io| {
            let [double, half] =
                [DType::F64, DType::F16].map(|dtype| io.input(&dtype.to_string(), "1", dtype));
            io.output("double", double * &tenth);
            io.output("half", half * &tenth);
        })
        .unwrap();
    saved.save(folder.path().join("main")).unwrap();
    let inputs = [("f64", vector(&[1.0f64])), ("f16", typed(&[1.0], &[1], DType::F16))];
    let outputs = SavedProgram::load(folder.path().join("main")).unwrap().call("main", &inputs).unwrap();
    assert_eq!((values(&outputs["double"]), outputs["half"].dtype().unwrap()), (vec![0.1], DType::F16));
}

#[test]
#[op]
fn a_division_of_sizes_is_exact_or_an_error() {
    let x: Tensor<"n"> = floats(&[1.0; 6]);
    let wholes = [dim(n) / 2, (dim(n) - dim(n) % 4) / 4];
    assert_eq!(wholes.map(|whole| whole.item::<i32>().unwrap()), [3, 1]);
    assert_cells(&(1.0 / dim(n) * vector(&[1.0f64])), &[1.0 / 6.0]);
    assert_refused(1 / dim(n) * x, &["division by 6", "float"]);
    assert_refused((dim(n) + 1) / 2, &["division by 2"]);
    assert_refused(pow(dim(n), -1), &["power"]);
    assert_refused(vector(&[1u8]) + dim(n) * 50, &["300", "u8"]);
}
