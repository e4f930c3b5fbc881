//! Linear algebra, Fourier transforms and complex numbers. In the files, a complex tensor is `NAME_re` and `NAME_im`.

use clap::ValueEnum;
use einfach::complex::{complex, imag, real, squared_abs};
use einfach::fft::{irfft, rfft};
use einfach::linalg;
use einfach::prelude::*;

use crate::models::{Outputs, only, with_gradients};

#[derive(Clone, Copy, ValueEnum)]
#[value(rename_all = "snake_case")]
pub enum Science {
    /// The likelihood of a Gaussian process, with gradients
    Gp,
    /// Many small linear systems
    SmallSolves,
    /// The thin factors of a tall matrix
    Qr,
    /// The nearest positive semidefinite matrix
    Eigh,
    /// The nearest matrix of a low rank
    Svd,
    /// Circular convolutions of images
    FftConv,
    /// The filtered power in each frame of some signals
    Spectrogram,
    /// A product of complex matrices
    ComplexMatmul,
    /// A circuit on 20 qubits, with gradients
    Gates,
}

impl Science {
    pub fn run(self, p: &Params) -> Outputs {
        let input = |name: &str| p.param(name);
        let paired = |name: &str| complex(input(&format!("{name}_re")), input(&format!("{name}_im")));
        let two = |names: [&str; 2], (first, second)| {
            names.map(String::from).into_iter().zip([first, second]).collect()
        };
        match self {
            Self::Gp => {
                let loss = likelihood(
                    &(input("x") * exp(-input("log_length"))),
                    &input("y"),
                    &input("log_variance"),
                );
                with_gradients(loss, p, &["x", "y"])
            }
            Self::SmallSolves => only("x", linalg::solve(input("a"), input("b"))),
            Self::Qr => two(["q", "r"], linalg::qr(input("a"))),
            Self::Eigh => {
                let (values, vectors) = linalg::eigh(input("a"));
                let nearest = einsum("ik;k;jk=>ij", (&vectors, relu(&values), &vectors));
                two(["values", "nearest"], (values, nearest))
            }
            Self::Svd => {
                let (u, values, vh) = linalg::svd(input("a"));
                let leading = (u.slice(s![.., ..32]), values.slice(s![..32]), vh.slice(s![..32, ..]));
                two(["values", "nearest"], (values, einsum("ik;k;kj=>ij", leading)))
            }
            Self::FftConv => only("y", convolved(&input("images"), &input("kernel"))),
            Self::Spectrogram => {
                let frames = einsum("b, 160*t~+k; k => b, t, k", (input("signals"), input("window")));
                only(
                    "y",
                    log(einsum(
                        "b, t, f; m, f => b, t, m",
                        (squared_abs(rfft("_, _, k", frames)), input("filters")),
                    )),
                )
            }
            Self::ComplexMatmul => {
                let c = einsum("ij;jk=>ik", (paired("a"), paired("b")));
                two(["c_re", "c_im"], (real(&c), imag(c)))
            }
            Self::Gates => {
                let state = circuit(paired("state"), &paired("gates"));
                with_gradients(
                    einsum("i;i=>", (squared_abs(state), input("energy"))),
                    p,
                    &["state_re", "state_im", "energy"],
                )
            }
        }
    }
}

#[op]
fn likelihood(x: &Tensor<"n, d">, y: &Tensor<"n">, log_variance: &Tensor<"2">) -> Tensor {
    let half = 0.5 * einsum("nd;nd=>n", x, x);
    let exponent =
        einsum("id;jd=>ij", x, x) - outer_sum("i;j=>ij", half, half) + einsum("0 =>", log_variance);
    let factor = cholesky(exp(exponent) + exp(einsum("1 =>", log_variance)) * eye(n, DType::F64));
    0.5 * square(solve_triangular(factor, y, Triangle::Lower)).sum() + log(einsum("ii=>i", factor)).sum()
}

#[op]
fn convolved(images: &Tensor<"b, h, w">, kernel: &Tensor<"h, w">) -> Tensor {
    irfft("_, y, x", rfft("_, y, x", images) * rfft("y, x", kernel), w)
}

/// Gate i acts on the qubits 2i and 2i + 1.
#[op]
fn circuit(state: Tensor, gates: &Tensor<"n, 4, 4">) -> Tensor {
    let apply = |state: Tensor, at: usize| {
        let before = 4usize.pow(at as u32);
        einsum("(l:{before}, j, r); i, j => (l, i, r)", state, gates.slice(s![at, .., ..]))
    };
    (0..n).fold(state, apply)
}
