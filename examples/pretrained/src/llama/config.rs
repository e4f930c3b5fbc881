//! A model's settings, under the names of `config.json`. What is not implemented is refused by name.

use anyhow::{Context, Result, bail, ensure};
use einfach::Tensor;
use einfach::files::{Gguf, GgufValue};
use einfach::nn::Rotary;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::checkpoint::Ids;

const ARCHITECTURES: [&str; 3] = ["llama", "mistral", "qwen2"];
/// No size of a model comes near this, and the products of sizes below it do not overflow.
const GREATEST_SIZE: usize = 1 << 24;

#[derive(Clone, Deserialize)]
pub struct Config {
    pub vocab_size: usize,
    pub hidden_size: usize,
    pub intermediate_size: usize,
    pub num_hidden_layers: usize,
    pub num_attention_heads: usize,
    num_key_value_heads: Option<usize>,
    head_dim: Option<usize>,
    pub max_position_embeddings: usize,
    pub rms_norm_eps: f64,
    rope_theta: Option<f64>,
    rope_scaling: Option<Rope>,
    rope_parameters: Option<Rope>,
    sliding_window: Option<usize>,
    model_type: String,
    #[serde(default)]
    pub tie_word_embeddings: bool,
    pub eos_token_id: Option<Ids>,
    /// GGUF files of Llama order the rows of a head so that rotation pairs neighbours.
    #[serde(skip)]
    is_interleaved: bool,
    /// What those of Llama 3 hold in place of the settings of its scaling.
    #[serde(skip)]
    pub rope_divisors: Option<Tensor>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct Rope {
    rope_type: Option<String>,
    r#type: Option<String>,
    rope_theta: Option<f64>,
    factor: f64,
    low_freq_factor: f64,
    high_freq_factor: f64,
    original_max_position_embeddings: usize,
}

impl Rope {
    fn kind(&self) -> &str {
        self.rope_type.as_deref().or(self.r#type.as_deref()).unwrap_or("default")
    }
}

fn check_architecture(name: &str) -> Result<()> {
    ensure!(
        ARCHITECTURES.contains(&name),
        "the architecture {name:?} is not implemented, only {}",
        ARCHITECTURES.join(", ")
    );
    Ok(())
}

impl Config {
    pub fn from_json(json: Value) -> Result<Config> {
        check_architecture(json["model_type"].as_str().unwrap_or_default())?;
        let implemented = [
            ("/hidden_act", json!("silu")),
            ("/use_sliding_window", json!(false)),
            ("/partial_rotary_factor", json!(1.0)),
            ("/rope_parameters/partial_rotary_factor", json!(1.0)),
            ("/rope_interleaved", json!(false)),
            ("/quantization_config", Value::Null),
        ];
        for (key, only) in implemented {
            if let Some(found) = json
                .pointer(key)
                .filter(|&it| !it.is_null() && *it != only && it.as_f64().is_none_or(|it| it != only))
            {
                bail!("the setting `{}` = {found} is not implemented", &key[1..]);
            }
        }
        let config: Config = serde_json::from_value(json).context("cannot read the model's settings")?;
        let kind = config.rope().kind().to_owned();
        ensure!(
            ["default", "none", "linear", "llama3"].contains(&&*kind),
            "the rotary scaling {kind:?} is not implemented"
        );
        let (heads, key_heads) = (config.num_attention_heads, config.key_heads());
        ensure!(
            heads > 0 && heads.is_multiple_of(key_heads),
            "{key_heads} heads of keys do not divide {heads} of queries"
        );
        let sizes = [
            config.hidden_size,
            config.intermediate_size,
            config.vocab_size,
            config.num_hidden_layers,
            heads,
            config.head_width(),
        ];
        if let Some(size) = sizes.iter().find(|size| !(1..GREATEST_SIZE).contains(size)) {
            bail!("a size of the model is {size}");
        }
        Ok(config)
    }

    pub fn from_gguf(file: &Gguf) -> Result<Config> {
        let architecture = file.metadata().get("general.architecture").and_then(GgufValue::as_text);
        let architecture = architecture.context("the file has no `general.architecture`")?;
        check_architecture(architecture)?;
        let (mut json, mut scaling, mut widths) = (Map::new(), Map::new(), Vec::new());
        for (full_key, value) in file.metadata() {
            let Some(key) = full_key.strip_prefix(architecture).and_then(|key| key.strip_prefix('.')) else {
                continue;
            };
            let (settings, name) = match key {
                "embedding_length" => (&mut json, "hidden_size"),
                "feed_forward_length" => (&mut json, "intermediate_size"),
                "block_count" => (&mut json, "num_hidden_layers"),
                "context_length" => (&mut json, "max_position_embeddings"),
                "attention.head_count" => (&mut json, "num_attention_heads"),
                "attention.head_count_kv" => (&mut json, "num_key_value_heads"),
                "attention.key_length" => (&mut json, "head_dim"),
                "attention.layer_norm_rms_epsilon" => (&mut json, "rms_norm_eps"),
                "attention.sliding_window" => (&mut json, "sliding_window"),
                "rope.freq_base" => (&mut json, "rope_theta"),
                "rope.scaling.type" => (&mut scaling, "rope_type"),
                "rope.scaling.factor" | "rope.scale_linear" => (&mut scaling, "factor"),
                "attention.value_length" | "rope.dimension_count" => {
                    widths.push((full_key, value));
                    continue;
                }
                "vocab_size" | "rope.scaling.original_context_length" | "rope.scaling.finetuned" => continue,
                "expert_count" | "expert_used_count" if value.as_integer() == Some(0) => continue,
                "attention.causal" if *value == GgufValue::Bool(true) => continue,
                _ => bail!("the setting `{}` = {value} is not implemented", full_key.escape_debug()),
            };
            let number = value.as_integer().and_then(|it| u64::try_from(it).ok()).map(Value::from);
            let plain = number.or(value.as_float().map(Value::from)).or(value.as_text().map(Value::from));
            settings.insert(
                name.into(),
                plain.with_context(|| format!("the setting `{full_key}` = {value} is not implemented"))?,
            );
        }
        if scaling.get("factor").is_some_and(|factor| factor.as_f64() != Some(0.0)) {
            scaling.entry("rope_type").or_insert("linear".into());
        }
        let table = file.tensors().find(|tensor| tensor.name() == "token_embd.weight");
        let table = table.context("the file has no `token_embd.weight`")?;
        let family = if architecture == "llama" && json.contains_key("sliding_window") {
            "mistral"
        } else {
            architecture
        };
        let more = [
            ("model_type", family.into()),
            ("vocab_size", json!(table.dims().first())),
            ("rope_scaling", scaling.into()),
        ];
        json.extend(more.map(|(key, value)| (key.to_owned(), value)));
        let config = Config::from_json(json.into())?;
        for (key, width) in widths {
            let head = config.head_width();
            ensure!(
                width.as_integer() == Some(head as i128),
                "the setting `{key}` = {width} is not implemented for heads of {head}"
            );
        }
        Ok(Config { is_interleaved: architecture != "qwen2", ..config })
    }

    pub fn key_heads(&self) -> usize {
        self.num_key_value_heads.unwrap_or(self.num_attention_heads)
    }

    pub fn head_width(&self) -> usize {
        self.head_dim.unwrap_or(self.hidden_size / self.num_attention_heads)
    }

    /// Qwen2 names a window that it does not use.
    pub fn window(&self) -> Option<usize> {
        self.sliding_window.filter(|&size| size > 0 && self.model_type == "mistral")
    }

    fn rope(&self) -> Rope {
        self.rope_scaling.as_ref().or(self.rope_parameters.as_ref()).cloned().unwrap_or_default()
    }

    pub fn rotary(&self) -> Rotary {
        let rope = self.rope();
        let plain = Rotary::new(rope.rope_theta.or(self.rope_theta).unwrap_or(1e4));
        let plain = if self.is_interleaved { plain.interleaved() } else { plain };
        match (rope.kind(), &self.rope_divisors) {
            ("linear", Some(divisors)) => plain.slowed(divisors * rope.factor),
            (_, Some(divisors)) => plain.slowed(divisors),
            ("linear", None) => plain.slowed(rope.factor),
            ("llama3", None) => plain.llama3(
                rope.factor,
                rope.low_freq_factor,
                rope.high_freq_factor,
                rope.original_max_position_embeddings,
            ),
            _ => plain,
        }
    }
}
