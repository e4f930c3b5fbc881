use einfach::prelude::*;
use einfach::{ErrorKind, Result};

use crate::{cells, refused};

#[test]
fn a_graph_runs_where_its_data_is() -> Result<()> {
    let Ok(device) = Device::vulkan() else {
        eprintln!("skipped: there is no Vulkan device");
        return Ok(());
    };
    let host = Tensor::from(ndarray::array![[1.0f32, 2.0], [3.0, 4.0]].reversed_axes());
    let table = host.to(&device);
    let (line, mixed) = (line!(), &table + &host);
    assert_eq!(refused(mixed.eval(), ErrorKind::Device, "two devices").location().line(), line);

    for lazy in [
        zeros("2", DType::F32).to(&device),
        normal(Key::new(0), "2", DType::F32).to(&device),
        ones_like(&table),
    ] {
        assert_eq!(lazy.eval()?.device()?, device);
    }
    let back = (&table * 2.0).to(&Device::cpu());
    assert_eq!((back.device()?, cells(&back)), (Device::cpu(), vec![2.0, 6.0, 4.0, 8.0]));

    let step = jit(|(table, (ids, rate)): (Tensor, (Tensor, Tensor))| {
        let rows = take("[v], d; b | => b | d", &table, ids);
        (table * rate, rows)
    });
    let mut state = table;
    for expected in [[2.0, 4.0], [20.0, 40.0]] {
        let rows = step.update(&mut state, (Tensor::from([1]).rebatch(), 10.0.into()))?;
        assert_eq!((rows.device()?, cells(&rows)), (device.clone(), expected.to_vec()));
    }
    refused(step.update(&mut state, (Tensor::from([1]).rebatch(), host)), ErrorKind::Device, "two devices");
    assert_eq!(cells(&state), [100.0, 300.0, 200.0, 400.0]);
    Ok(())
}
