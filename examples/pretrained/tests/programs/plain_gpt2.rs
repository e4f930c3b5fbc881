//! GPT-2 in plain loops and without a cache, for the expected values.

use crate::Weights;

type Rows = Vec<Vec<f64>>;

pub struct Model<'a> {
    pub weights: &'a Weights,
    pub layers: usize,
    pub heads: usize,
    /// The key of the output embedding.
    pub head: &'a str,
    pub activation: fn(f64) -> f64,
    /// The factor of the scores, from the layer and the width of a head.
    pub scale: fn(f64, f64) -> f64,
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

fn add(x: &mut Rows, y: Rows) {
    x.iter_mut().flatten().zip(y.iter().flatten()).for_each(|(x, y)| *x += y);
}

impl Model<'_> {
    fn rows(&self, key: &str) -> Rows {
        let cells = self.weights[key].to_array::<f32>().unwrap().mapv(f64::from);
        cells.rows().into_iter().map(|row| row.to_vec()).collect()
    }

    fn weight_and_bias(&self, name: &str) -> (Rows, Vec<f64>) {
        (self.rows(&format!("{name}.weight")), self.rows(&format!("{name}.bias")).remove(0))
    }

    fn linear(&self, name: &str, x: &Rows) -> Rows {
        let (weight, bias) = self.weight_and_bias(name);
        let cell =
            |x: &[f64], o: usize| bias[o] + x.iter().zip(&weight).map(|(x, row)| x * row[o]).sum::<f64>();
        x.iter().map(|x| (0..bias.len()).map(|o| cell(x, o)).collect()).collect()
    }

    fn norm(&self, name: &str, x: &Rows) -> Rows {
        let (weight, bias) = self.weight_and_bias(name);
        let normed = |x: &Vec<f64>| {
            let mean = x.iter().sum::<f64>() / x.len() as f64;
            let deviation = (dot(x, x) / x.len() as f64 - mean * mean + 1e-5).sqrt();
            (0..x.len()).map(|c| (x[c] - mean) / deviation * weight[0][c] + bias[c]).collect()
        };
        x.iter().map(normed).collect()
    }

    fn attend(&self, layer: usize, qkv: &Rows) -> Rows {
        let width = qkv[0].len() / 3;
        let d = width / self.heads;
        let cell = |s: usize, c: usize| {
            let first = c / d * d;
            let score = |t: usize| dot(&qkv[s][first..][..d], &qkv[t][width + first..][..d]);
            let weights: Vec<_> =
                (0..=s).map(|t| (score(t) * (self.scale)(layer as f64, d as f64)).exp()).collect();
            let values: Vec<_> = (0..=s).map(|t| qkv[t][2 * width + c]).collect();
            dot(&weights, &values) / weights.iter().sum::<f64>()
        };
        (0..qkv.len()).map(|s| (0..width).map(|c| cell(s, c)).collect()).collect()
    }

    pub fn logits(&self, tokens: &[u32]) -> Vec<f64> {
        let table = self.rows("wte.weight");
        let mut x: Rows = tokens.iter().map(|&token| table[token as usize].clone()).collect();
        add(&mut x, self.rows("wpe.weight"));
        for layer in 0..self.layers {
            let name = |part: &str| format!("h.{layer}.{part}");
            let qkv = self.linear(&name("attn.c_attn"), &self.norm(&name("ln_1"), &x));
            add(&mut x, self.linear(&name("attn.c_proj"), &self.attend(layer, &qkv)));
            let mut hidden = self.linear(&name("mlp.c_fc"), &self.norm(&name("ln_2"), &x));
            hidden.iter_mut().flatten().for_each(|cell| *cell = (self.activation)(*cell));
            add(&mut x, self.linear(&name("mlp.c_proj"), &hidden));
        }
        let last = self.norm("ln_f", &x).pop().unwrap();
        self.rows(self.head).iter().map(|row| dot(row, &last)).collect()
    }

    /// The prompt and `count` greedy tokens.
    pub fn continued(&self, prompt: &[u32], count: usize) -> Vec<u32> {
        let mut tokens = prompt.to_vec();
        for _ in 0..count {
            let best = self.logits(&tokens).into_iter().zip(0..).max_by(|a, b| a.0.total_cmp(&b.0));
            tokens.push(best.unwrap().1);
        }
        tokens
    }
}
