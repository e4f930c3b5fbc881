//! Each test starts itself again under `mpirun`, on this machine.

use std::collections::BTreeMap;
use std::process::Command;

use einfach::distributed::World;
use einfach::network::Network;
use einfach::prelude::*;
use einfach::{Result, nn};

const IS_RANK: &str = "EINFACH_TEST_RANK";

/// Runs `body` on each of `ranks` processes. A hang becomes a failure.
fn on_ranks(ranks: usize, body: impl FnOnce(World) -> Result<()>) {
    if std::env::var_os(IS_RANK).is_some() {
        return body(World::join().unwrap()).unwrap();
    }
    let output = Command::new("mpirun")
        .args(["-n", &ranks.to_string()])
        .arg(std::env::current_exe().unwrap())
        .args(["--exact", std::thread::current().name().unwrap()])
        .envs([(IS_RANK, "1"), ("MPIEXEC_TIMEOUT", "60"), ("OMPI_MCA_rmaps_base_oversubscribe", "1")])
        .output()
        .expect("`mpirun` is installed");
    let text = String::from_utf8_lossy(&output.stdout) + String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success() && text.matches("1 passed").count() == ranks, "{text}");
}

fn message<T>(outcome: Result<T>) -> String {
    outcome.err().expect("an error").message()
}

#[test]
fn two_ranks_reach_the_weights_of_one_with_the_doubled_batch() {
    fn model(p: &Params, x: &Tensor) -> Tensor {
        nn::linear(&p.scope("down"), &tanh(nn::linear(&p.scope("up"), x, 16)), 3)
    }
    on_ranks(2, |world| {
        let gradient = jit(|(params, (x, y)): (Params, (Tensor, Tensor))| {
            cross_entropy(model(&params, &x), y).grad(&params)
        });
        let update = jit(|((opt, params), grads): ((Sgd, Params), Params)| (opt.update(params, &grads), ()));
        let initial = |seed| Params::init(seed, |p| model(p, &zeros("1 | 8", DType::F32)));
        let state = |params: Params| (Sgd::new(&params, 0.1, 0.9), params);
        let mut alone = state(initial(0)?);
        let mut together = state(world.broadcast(initial(world.rank() as u64)?)?);
        for step in 0..30 {
            let (a, b) = Key::new(step).split();
            let batch = (normal(a, "32 | 8", DType::F32), randint(b, "32 |", 0..3, DType::I64)).eval()?;
            let grads = world.average(gradient.call((together.1.clone(), world.shard(&batch)))?)?;
            update.update(&mut together, grads)?;
            let grads = gradient.call((alone.1.clone(), batch))?;
            update.update(&mut alone, grads)?;
        }
        let distance = |a: &Params, b: &Params| {
            let gaps = a.zip(b, |a, b| abs(a - b).max()).tensors();
            stack(Output, gaps).max().item::<f32>()
        };
        assert!(distance(&alone.1, &initial(0)?)? > 0.1);
        assert!(distance(&alone.1, &together.1)? < 1e-6, "{}", distance(&alone.1, &together.1)?);
        assert_eq!(distance(&together.1, &world.broadcast(together.1.clone())?)?, 0.0);
        Ok(())
    });
}

#[test]
fn trees_keep_their_types_and_shapes() {
    on_ranks(3, |world| {
        let rank = world.rank();
        let tree = vec![
            full("2 | 3 -> 4", rank, DType::F32),
            scalar(1.0 + rank as f64 * 2f64.powi(-40), DType::F64),
            // The sum is past the largest f16.
            full([3], 32768 + 1024 * rank, DType::F16),
            zeros([0], DType::F32),
            full([3], 7, DType::I8),
            Tensor::from(ndarray::array![[0.0f32, 1.0], [2.0, rank as f32]].reversed_axes()),
        ];
        let first =
            [vec![0.0; 24], vec![1.0], vec![32768.0; 3], vec![], vec![7.0; 3], vec![0.0, 2.0, 1.0, 0.0]];
        let mean = [
            vec![1.0; 24],
            vec![1.0 + 2f64.powi(-40)],
            vec![33792.0; 3],
            vec![],
            vec![7.0; 3],
            vec![0.0, 2.0, 1.0, 1.0],
        ];
        for (received, expected) in
            [(world.broadcast(tree.clone())?, first), (world.average(tree.clone())?, mean)]
        {
            for ((new, old), cells) in received.iter().zip(&tree).zip(expected) {
                assert_eq!((new.dtype()?, new.shape()?), (old.dtype()?, old.shape()?));
                assert_eq!(new.cast(DType::F64).to_vec::<f64>()?, cells);
            }
        }
        Ok(())
    });
}

#[test]
fn a_tree_may_be_longer_than_one_message() {
    on_ranks(2, |world| {
        let lengths = [5, (1 << 21) + 3, 1 << 20, 9];
        let ramp =
            |length: usize, start: usize| (start..start + length).map(|cell| cell as f32).collect::<Vec<_>>();
        let tree = lengths.map(|length| Tensor::from(ramp(length, 2 * world.rank())));
        for (received, start) in [(world.broadcast(tree.clone())?, 0), (world.average(tree)?, 1)] {
            for (tensor, length) in received.iter().zip(lengths) {
                assert!(tensor.to_vec::<f32>()? == ramp(length, start));
            }
        }
        Ok(())
    });
}

#[test]
fn shards_are_even_or_an_error() {
    on_ranks(2, |world| {
        let shard = world.shard(&Tensor::from_vec((0..8).collect(), [4, 2]).rebatch());
        assert_eq!(shard.shape()?, "2|2");
        assert_eq!(shard.to_vec::<i32>()?, [[0, 1, 2, 3], [4, 5, 6, 7]][world.rank()]);
        let uneven = world.shard(&zeros("5 | 2", DType::F32)).shape();
        assert_eq!(message(uneven), "the first dimension of `5|2` does not split evenly among 2 ranks");
        Ok(())
    });
}

#[test]
fn every_rank_hears_of_a_disagreement() {
    on_ranks(3, |world| {
        let is_odd_one = world.rank() == 2;
        let tree = |name: &str, tensor: Tensor| BTreeMap::from([(name.to_owned(), tensor)]);
        let usual = || tree("w", zeros("2 -> 3", DType::F32));
        let differing =
            |odd: BTreeMap<String, Tensor>| message(world.average(if is_odd_one { odd } else { usual() }));
        let mut longer = usual();
        longer.insert("x".into(), Tensor::from(1.0));
        for (odd, expected) in [
            (tree("w", zeros("3 -> 2", DType::F32)), "`w` is f32[2->3] on rank 0, but f32[3->2] on rank 2"),
            (tree("w", zeros("2 -> 3", DType::F16)), "`w` is f32[2->3] on rank 0, but f16[2->3] on rank 2"),
            (tree("v", zeros("2 -> 3", DType::F32)), "`w` is on rank 0, but not on rank 2"),
            (longer, "`x` is on rank 2, but not on rank 0"),
        ] {
            assert_eq!(differing(odd), format!("the ranks' trees differ: {expected}"));
        }

        let failed = differing(tree("w", einfach::Error::new(einfach::ErrorKind::File, "no data").into()));
        assert_eq!(failed, if is_odd_one { "no data" } else { "rank 2 cannot compute its tree: no data" });
        let mixed = if is_odd_one { world.broadcast(usual()) } else { world.average(usual()) };
        assert_eq!(message(mixed), "rank 0 calls `average` where rank 2 calls `broadcast`");
        assert!(message(world.average(scalar(world.rank(), DType::I32))).contains("to a float"));
        assert!(message(World::join()).contains("only once"));

        assert_eq!(world.average(scalar(world.rank(), DType::F32))?.item::<f32>()?, 1.0);
        Ok(())
    });
}

#[test]
fn a_rank_that_leaves_does_not_hold_up_the_others() {
    on_ranks(3, |world| {
        for _ in 0..[2, 0, 1][world.rank()] {
            let outcome = world.average(Tensor::from(1.0));
            assert_eq!(message(outcome), "rank 1 has finished or failed, and takes no part in this call");
        }
        Ok(())
    });
}

#[test]
fn ranks_share_the_slices_of_a_network() {
    on_ranks(3, |world| {
        let ring = Network::new((0..12).map(|at| [at, (at + 1) % 12]), [0]);
        let draw = |seed| uniform(Key::new(seed), [4, 4], 0.0..1.0, DType::F64);
        let operands = (0..12).map(draw).collect::<Vec<_>>().eval()?;
        let operations: [fn(Network, Vec<Tensor>) -> Tensor; 3] = [einsum, tropical, log_einsum];
        for operation in operations {
            let (shared, alone) =
                (world.contract(operation, &ring, &operands)?, operation(ring.clone(), operands.clone()));
            let gradient = |result: &Tensor| stack(Output, square(result).sum().grad(&operands));
            for (found, wanted) in [(world.sum(gradient(&shared))?, gradient(&alone)), (shared, alone)] {
                assert!((abs(found - &wanted).max() / wanted.max()).item::<f64>()? < 1e-12);
            }
        }
        assert!(message(world.sum(range(2))).contains("takes floats"));
        let missing = &operands[usize::from(world.rank() == 1)..];
        assert!(message(world.contract(einsum, &ring, missing)).contains("12 operands"));
        Ok(())
    });
}
