//! Contractions of many operands: their values in every order and in slices, and their orders as data.

use einfach::network::{Network, Order, explain};
use einfach::{Einsum, SavedProgram};
use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};

use super::*;

type Contract = fn(Network, Vec<Tensor>) -> Tensor;

/// Operands of small whole numbers, so that sums are exact and maxima tie.
struct Case {
    sizes: Vec<usize>,
    labels: Vec<Vec<usize>>,
    result: Vec<usize>,
    cells: Vec<Vec<f64>>,
}

impl Case {
    fn random(seed: u8) -> Case {
        let mut rng = TestRng::from_seed(RngAlgorithm::ChaCha, &[seed; 32]);
        let mut below = |end: usize| rng.next_u32() as usize % end;
        let sizes: Vec<usize> = (0..7).map(|_| [1, 2, 2, 3, 4][below(5)]).collect();
        let labels: Vec<Vec<usize>> = (0..7 + below(7))
            .map(|at| [at % 7].into_iter().chain((0..below(3)).map(|_| below(7))).collect())
            .collect();
        let count = |labels: &Vec<usize>| labels.iter().map(|&label| sizes[label]).product();
        let cells =
            labels.iter().map(|labels| (0..count(labels)).map(|_| 1.0 + below(2) as f64).collect()).collect();
        Case { result: (0..below(3)).map(|_| below(7)).collect(), sizes, labels, cells }
    }

    fn dims(&self, labels: &[usize]) -> Vec<usize> {
        labels.iter().map(|&label| self.sizes[label]).collect()
    }

    fn operands(&self) -> Vec<Tensor> {
        let operand = |(cells, labels): (&Vec<f64>, &Vec<usize>)| {
            Tensor::from_vec(cells.clone(), &self.dims(labels)[..])
        };
        self.cells.iter().zip(&self.labels).map(operand).collect()
    }

    /// For each point: the cell of the result, and that of each operand.
    fn points(&self) -> impl Iterator<Item = (usize, Vec<usize>)> {
        ndarray::indices(&self.sizes[..]).into_iter().map(|point| {
            let offset = |labels: &Vec<usize>| {
                labels.iter().fold(0, |at, &label| at * self.sizes[label] + point[label])
            };
            (offset(&self.result), self.labels.iter().map(offset).collect())
        })
    }

    /// The result, and the gradient of its sum, by a loop over all points.
    fn naive(&self, semiring: &str) -> (Vec<f64>, Vec<f64>) {
        let term = |at: &[usize]| {
            let cells = self.cells.iter().zip(at).map(|(cells, &at)| cells[at]);
            if semiring == "sum" { cells.product() } else { cells.sum::<f64>() }
        };
        let (neutral, fold): (f64, fn(f64, f64) -> f64) = match semiring {
            "sum" => (0.0, |a, b| a + b),
            "max" => (f64::NEG_INFINITY, f64::max),
            "min" => (f64::INFINITY, f64::min),
            _ => (f64::NEG_INFINITY, |a, b| (a.exp() + b.exp()).ln()),
        };
        let mut result = vec![neutral; self.dims(&self.result).iter().product()];
        self.points().for_each(|(cell, at)| result[cell] = fold(result[cell], term(&at)));
        let mut gradients: Vec<Vec<f64>> = self.cells.iter().map(|cells| vec![0.0; cells.len()]).collect();
        for (cell, at) in self.points() {
            for (operand, &own) in at.iter().enumerate() {
                gradients[operand][own] += match semiring {
                    "sum" => term(&at) / self.cells[operand][own],
                    "log" => (term(&at) - result[cell]).exp(),
                    _ => f64::from(term(&at) == result[cell]),
                };
            }
        }
        (result, gradients.concat())
    }
}

fn with_gradient(result: Tensor, operands: &Vec<Tensor>) -> (Vec<f64>, Vec<f64>) {
    let (gradients, result) = (result.vjp(operands, &ones_like(&result)), result).eval().unwrap();
    (cells(&result), gradients.iter().flat_map(cells).collect())
}

#[test]
fn every_semiring_keeps_its_value_and_gradient_in_slices_and_in_parts() -> Result<()> {
    let semirings: [(&str, Contract); 4] =
        [("sum", einsum), ("max", tropical), ("min", min_plus), ("log", log_einsum)];
    let finite = |cells: &[f64]| Vec::from_iter(cells.iter().map(|cell| cell.clamp(-1e9, 1e9)));
    let mut slices = 0;
    for (seed, (name, contract)) in (0..12).zip(semirings.into_iter().cycle()) {
        let case = Case::random(seed);
        let (network, operands) = (Network::new(&case.labels, case.result.clone()), case.operands());
        let sliced = contract(network.clone().with_memory(400), operands.clone());
        slices += explain(&sliced)?.slices();
        let parts = [0, 1, 2].map(|index| contract(network.clone().part(index, 3), operands.clone()));
        let shared = contract(Network::from_spec("p... => ..."), vec![stack(Output, parts)]);
        let wanted = case.naive(name);
        for result in [contract(network, operands.clone()), sliced, shared] {
            let found = with_gradient(result, &operands);
            assert_close(&finite(&found.0), &finite(&wanted.0), 1e-12);
            assert_close(&found.1, &wanted.1, 1e-12);
        }
    }
    assert!(slices > 48, "{slices}");
    Ok(())
}

#[test]
fn the_first_forms_give_one_best_point_in_slices() {
    let case = Case { result: Vec::new(), ..Case::random(3) };
    let operands = case.operands();
    let (best, gradient) =
        with_gradient(tropical_first(Network::new(&case.labels, []).with_memory(100), &operands), &operands);
    assert_eq!(best, case.naive("max").0);
    assert_eq!(gradient.iter().filter(|&&slope| slope != 0.0).count(), operands.len());
    assert_eq!(
        gradient.iter().zip(case.cells.concat()).map(|(slope, cell)| slope * cell).sum::<f64>(),
        best[0]
    );
}

#[test]
fn scans_nest_where_the_result_is_large() -> Result<()> {
    let operands = vec![noise(0, "800, 2, 2"), noise(1, "2, 2"), noise(2, "2, 2, 700")];
    let order: Order = "[(0, 1), (0, 1)] sliced [(1, 2), (0, 4), (2, 2), (3, 2)]".parse()?;
    let sliced = tropical(Network::from_spec("aij;jk;kib=>ab").with_order(&order), &operands);
    assert_eq!(explain(&sliced)?.slices(), 32);
    let (found, whole) =
        (with_gradient(sliced, &operands), with_gradient(tropical("aij;jk;kib=>ab", &operands), &operands));
    assert_close(&found.0, &whole.0, 1e-14);
    assert_eq!(found.1, whole.1);
    Ok(())
}

#[test]
fn windows_are_not_sliced() -> Result<()> {
    let (spec, operands) =
        ("o=+k, c; k, c, d; d, e => o, e", vec![noise(0, "16, 4"), noise(1, "3, 4, 4"), noise(2, "4, 4")]);
    let sliced = einsum(Network::from_spec(spec).with_memory(64), &operands);
    assert!(explain(&sliced)?.slices() > 1);
    assert_close(&cells(&sliced), &cells(&einsum(spec, &operands)), 1e-12);
    Ok(())
}

#[test]
fn an_order_is_data() -> Result<()> {
    let operands = vec![noise(0, "50, 2"), noise(1, "2, 50"), noise(2, "50, 2")];
    let chain = Network::from_spec("ij;jk;kl=>il");
    let found = explain(&einsum(&chain, &operands))?;
    assert_eq!((found.order().path(), found.cost(), found.largest()), (vec![[1, 2], [0, 1]], 400.0, 4.0));
    assert!(found.graphviz().contains("t1 -> t3") && found.to_string().contains("t3 = t1 t2"));

    let poor = chain.clone().with_order(&Order::from_path([[0, 1, 2]])?);
    let (product, given) = (einsum(&poor, &operands), explain(&einsum(&poor, &operands))?);
    assert_eq!((given.cost(), given.largest()), (10_000.0, 2500.0));
    assert_close(&cells(&product), &cells(&einsum(&chain, &operands)), 1e-12);
    let sliced = explain(&einsum(poor.clone().with_memory(8000), &operands))?;
    assert!(sliced.sliced_largest() * 24.0 <= 8000.0 && sliced.order().path() == given.order().path());
    assert_eq!(sliced.order().to_string().parse::<Order>()?, *sliced.order());
    assert_eq!("[[2], [0, 1], [1, 0]]".parse::<Order>()?.path(), [[0, 1], [1, 0]]);

    let arrays: Vec<_> = operands.iter().map(Tensor::to_array::<f64>).collect::<Result<_>>()?;
    let mut out = ndarray::Array2::zeros((50, 2));
    Einsum::new(&poor)?.run_into(&Vec::from_iter(arrays.iter().map(|array| array.view())), out.view_mut())?;
    assert_eq!(out.as_slice().unwrap(), cells(&product));
    Ok(())
}

#[test]
fn a_saved_program_keeps_its_order() -> Result<()> {
    let (folder, weights) = (tempfile::tempdir().unwrap(), [noise(0, "2, 50"), noise(1, "50, 2")]);
    let poor = Network::from_spec("ij;jk;kl=>il").with_order(&"[(0, 1), (0, 1)] sliced [(2, 5)]".parse()?);
    let (mut saved, path) = (SavedProgram::new(), folder.path().join("chain.safetensors"));
    saved.define("chain", |io| {
        let x = io.input("x", "50, 2", DType::F64);
        io.output("given", einsum(&poor, (&x, &weights[0], &weights[1])));
        io.output("found", einsum("ij;jk;kl=>il", (&x, &weights[0], &weights[1])));
    })?;
    saved.save(&path)?;
    let text = String::from_utf8_lossy(&std::fs::read(&path).unwrap()).into_owned();
    assert!(text.contains("[(0, 1), (0, 1)] sliced [(2, 5)]") && text.contains("[(1, 2), (0, 1)]"));
    let x = noise(2, "50, 2");
    let outputs = SavedProgram::load(&path)?.call("chain", &[("x", x.clone())])?;
    assert_eq!(cells(&outputs["given"]), cells(&einsum(&poor, (&x, &weights[0], &weights[1]))));
    assert_ne!(cells(&outputs["given"]), cells(&outputs["found"]));
    Ok(())
}

#[test]
fn mistakes_in_networks_and_orders_are_errors() -> Result<()> {
    let (x, dot) = (noise(0, "3"), || Network::from_spec("i;i=>"));
    let with = |text: &str| Ok::<_, Error>(einsum(dot().with_order(&text.parse()?), (&x, &x)));
    for path in ["[(0, 2)]", "[(0, 0)]", "[(), (0, 1)]"] {
        refused(with(path), ErrorKind::Argument, "step 0 of the path");
    }
    for text in ["", "0, 1", "[(0, -1)]", "[(0, 1)] sliced [(0, 0)]", "[(0, 1), 2]"] {
        refused(with(text), ErrorKind::Argument, "an order is a path");
    }
    refused(with("[(0, 1), (0, 1)]")?.eval(), ErrorKind::Argument, "joins 3 operands, but there are 2");
    refused(with("[(0, 1)] sliced [(0, 2)]")?.eval(), ErrorKind::Argument, "does not fit these operands");
    refused(with("[(0, 1)] sliced [(9, 3)]")?.eval(), ErrorKind::Argument, "does not fit these operands");
    refused(einsum(dot().part(2, 2), (&x, &x)).eval(), ErrorKind::Argument, "no part 2 among 2");
    refused(outer_sum(dot().part(0, 2), (&x, &x)).eval(), ErrorKind::Argument, "take an order");
    refused(explain(&sin(&x)), ErrorKind::Argument, "result of `sin`");
    refused(einsum(Network::new([[0]; 0], []), &x).eval(), ErrorKind::Spec, "at least one operand");
    refused(
        einsum(Network::new(vec![[0]; 40_000], []), &x).eval(),
        ErrorKind::Limit,
        "at most 32768 operands",
    );

    let mut operands = vec![x.clone(); 2000];
    operands[1234] = noise(0, "4");
    let error = refused(
        einsum(Network::new((0..2000).map(|at| [at / 2]), []), operands).eval(),
        ErrorKind::Shape,
        "i617",
    );
    assert!(error.message().len() < 800, "{error}");
    Ok(())
}

#[test]
fn ten_thousand_operands_are_planned() -> Result<()> {
    let (count, turn) = (10_000, Tensor::from_vec(vec![0.0, 1.0, 1.0, 0.0], [2, 2]));
    let labels = (1..count).map(|at| vec![at, at - 1]).chain([vec![0]]);
    let operands = [vec![turn; count - 1], vec![Tensor::from([1.0, 0.0])]].concat();
    assert_eq!(
        explain(&einsum(Network::new(labels, [count - 1]), operands))?.cost(),
        4.0 * (count - 1) as f64
    );
    Ok(())
}

#[test]
fn the_ties_of_a_long_chain_are_counted() {
    let (count, flat) = (200, zeros([2, 2], DType::F64).eval().unwrap());
    let chain = Network::new((0..count).map(|at| [at, at + 1]), []);
    // Every one of the 2^201 paths wins, and passes through the operand 200 times.
    let gradient = tropical(chain, vec![&flat; count]).grad(&flat);
    assert_eq!(cells(&gradient), [200.0 * 2f64.powi(199); 4]);
}
