use einfach::prelude::*;

struct Metres(f64);

impl std::ops::Neg for Metres {
    type Output = f64;

    fn neg(self) -> f64 {
        -self.0
    }
}

fn main() {
    let length = Metres(1.0);
    tensor!(-length);
}
