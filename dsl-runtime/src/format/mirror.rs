//! Which saved form each of our types has. Where one of ours is renamed, only the left of its row changes.

use std::any::Any;
use std::sync::Arc;

use einfach_compiler::graph::Part;
use einfach_shape_inference::Kind;

use super::{Mirror, schema};
use crate::Definition;
use crate::compiled::program::{Declared, NamedNode, Record};
use crate::ops::composite::{
    factor, fill, fourier, halving, indexing, linalg, loss, masks, neighbors, norms, random, ranking,
    reduction, rows, slicing, softmax,
};
use crate::ops::network::Order;
use crate::tensor::composite::{Composite, Saveable};
use crate::tensor::expression::Step;
use crate::tensor::{Call, Choices, Expression, Operation, Reduction, Relation};

/// Pairs the variants of two enums. A row names the fields, and then gives both forms as patterns. `else` has the
/// causes for those of ours that no file can hold.
macro_rules! variants {
    ($own:ty as $saved:ident {
        $([$($field:ident),*] $ours:ident $({ $($our_fields:tt)* })? $(( $($our_items:tt)* ))?
            = $theirs:ident $({ $($their_fields:tt)* })? $(( $($their_items:tt)* ))?;)*
    } $(else { $($refused:pat => $cause:expr,)* })?) => {
        impl Mirror<schema::$saved> for $own {
            fn save(&self) -> Result<schema::$saved, String> {
                Ok(match self {
                    $(Self::$ours $({ $($our_fields)* })? $(( $($our_items)* ))? => {
                        $(let $field = $field.save()?;)*
                        schema::$saved::$theirs $({ $($their_fields)* })? $(( $($their_items)* ))?
                    })*
                    $($($refused => return Err($cause),)*)?
                })
            }

            fn load(saved: schema::$saved) -> Result<Self, String> {
                Ok(match saved {
                    $(schema::$saved::$theirs $({ $($their_fields)* })? $(( $($their_items)* ))? => {
                        $(let $field = Mirror::load($field)?;)*
                        Self::$ours $({ $($our_fields)* })? $(( $($our_items)* ))?
                    })*
                })
            }
        }
    };
    ($own:ty as $saved:ident: $($ours:ident = $theirs:ident),*) => {
        variants!($own as $saved { $([] $ours = $theirs;)* });
    };
}

/// As `variants`, where each of ours is a type.
macro_rules! composites {
    ($([$($field:ident),*] $family:ident::$ours:ident $our_fields:tt = $theirs:ident $their_fields:tt;)*) => {
        $(impl Saveable for $family::$ours {})*

        impl Mirror<schema::Composite> for Arc<dyn Composite> {
            fn save(&self) -> Result<schema::Composite, String> {
                let any: &dyn Any = &**self;
                $(if let Some($family::$ours $our_fields) = any.downcast_ref::<$family::$ours>() {
                    $(let $field = $field.save()?;)*
                    return Ok(schema::Composite::$theirs $their_fields);
                })*
                unreachable!("every composite is in this table")
            }

            fn load(saved: schema::Composite) -> Result<Self, String> {
                Ok(match saved {
                    $(schema::Composite::$theirs $their_fields => {
                        $(let $field = Mirror::load($field)?;)*
                        Arc::new($family::$ours $our_fields)
                    })*
                })
            }
        }
    };
}

impl Mirror<String> for crate::tensor::Subject {
    fn save(&self) -> Result<String, String> {
        Ok(self.text.to_string())
    }

    fn load(saved: String) -> Result<Self, String> {
        Ok(saved.into())
    }
}

variants!(Operation as Operation {
    [number] Number(number) = Number(number);
    [dtype] Offsets(dtype) = Offsets(dtype);
    [function] Pointwise(function) = Pointwise(function);
    [dtype] Cast(dtype) = Cast(dtype);
    [] StopGradient = StopGradient;
    [reduction, spec] Spec(reduction, spec, None) = Spec(reduction, spec);
    [reduction, spec, choices] Spec(reduction, spec, Some(choices)) = Network(reduction, spec, choices);
    [spec, expression] Einmap(spec, expression) = Einmap(spec, expression);
    [] Apply = Apply;
    [kind] Stack(kind) = Stack(kind);
    [composite] Composite(composite) = Primitive(composite);
    [] Stretch = Stretch;
    [] Reshape = Reshape;
    [dims] Wrap(dims) = Wrap(dims);
    [shape] Split(shape) = Split(shape);
    [subject, shapes] Declare { subject, shapes } = Declare { subject, shapes };
    [reason] Like(reason) = Like(reason);
    [label, shapes] Size { label, shapes } = Size { label, shapes };
    [] Basis = Basis;
    [] Jacobian = Jacobian;
    [message] Require(message) = Require(message);
    [label] Print(label) = Print(label);
    [] Scope = Scope;
    [relation] Bound(relation) = Bound(relation);
    [arguments] Body { arguments } = Body { arguments };
    [call] Call(call) = Call(call);
    [position, relation] Result(position, relation) = Result(position, relation);
} else {
    Self::Failed(_) | Self::Data | Self::Argument | Self::Parameter(..) | Self::On(_) =>
        "a definition holds data and inputs apart from its operations".into(),
});

variants!(Call as Call {
    [] Grad = Grad;
    [results] Vjp { results } = Vjp { results };
    [targets] Jvp { targets } = Jvp { targets };
    [carries] Scan { carries } = Scan { carries };
    [] WhileLoop = WhileLoop;
    [] Cond = Cond;
    [] Vmap = Vmap;
    [] Checkpoint = Checkpoint;
    [arguments] CustomGradient { arguments } = CustomGradient { arguments };
} else {
    Self::Host { function, .. } => format!("a file cannot hold the host function `{}`", function.name),
});

variants!(Step as Step {
    [operand, dtype] Cell(operand, dtype) = Cell(operand, dtype);
    [operand] Untyped(operand) = Untyped(operand);
    [number] Number(number) = Number(number);
    [step, dtype] Cast(step, dtype) = Cast(step, dtype);
    [function, steps] Call(function, steps) = Call(function, steps);
});

variants!(random::Distribution as Draw {
    [double] Unit { double } = Unit { double };
    [] Fine = Fine;
    [double] Normal { double } = Normal { double };
    [double] Gumbel { double } = Gumbel { double };
    [greatest] Integer { greatest } = Integer { greatest };
});

variants!(slicing::Entry as Entry {
    [start, end, step] Range { start, end, step } = Range { start, end, step };
    [position] Index(position) = Index(position);
    [] NewAxis = NewAxis;
});

variants!(Reduction as Reduction:
    Einsum = Einsum, OuterSum = OuterSum, Einmax = Einmax, Einmin = Einmin, EinmaxFirst = EinmaxFirst,
    EinminFirst = EinminFirst, Max = Max, Min = Min, Tropical = Tropical, MinPlus = MinPlus,
    TropicalFirst = TropicalFirst, MinPlusFirst = MinPlusFirst, LogEinsum = LogEinsum, SelectBy = SelectBy,
    Concat = Concat, Mean = Mean
);
variants!(fourier::Direction as Direction {
    [] Forward = Forward;
    [] Inverse = Inverse;
    [] FromReal = FromReal;
    [length] ToReal(length) = ToReal(length);
});
variants!(factor::Method as Method: Lu = Lu, Solve = Solve, Qr = Qr, Eigh = Eigh, Svd = Svd);
variants!(Kind as Kind: Batch = Batch, Input = Input, Output = Output);
variants!(Relation as Relation: Same = Same, Step = Step, Stacked = Stacked);
variants!(norms::Order as Order: L1 = L1, L2 = L2, Squares = Squares);
variants!(linalg::Triangle as Triangle: Lower = Lower, Upper = Upper);

composites! {
    [method] factor::Factor(method) = Factor(method);
    [side, direction] fourier::Fourier { side, direction } = Fourier { side, direction };
    [] linalg::Definite {} = Definite(());
    [shape, dtype] fill::Enumerate { shape, dtype } = Enumerate { shape, dtype };
    [shape] fill::Fill { shape } = Fill { shape };
    [spec, combine] halving::Reduce { spec, combine } = Reduce { spec, combine };
    [spec, add, lenient] indexing::Put { spec, add, lenient } = Put { spec, add, lenient };
    [spec, lenient] indexing::Take { spec, lenient } = Take { spec, lenient };
    [] linalg::Cholesky {} = Cholesky(());
    [triangle] linalg::SolveTriangular(triangle) = SolveTriangular(triangle);
    [probabilities] loss::CrossEntropy { probabilities } = CrossEntropy { probabilities };
    [side, label] masks::Position { side, label } = Position { side, label };
    [count] neighbors::Nearest { count } = Nearest { count };
    [spec, order] norms::Norm { spec, order } = Norm { spec, order };
    [spec, sample] norms::Variance { spec, sample } = Variance { spec, sample };
    [stream] random::DeriveKey { stream } = DeriveKey { stream };
    [distribution] random::Draw(distribution) = Draw(distribution);
    [side] random::Odds { side } = Odds { side };
    [side, count, descending] ranking::Argsort { side, count, descending } = Argsort { side, count, descending };
    [side, count] ranking::InTopK { side, count } = InTopK { side, count };
    [side] ranking::Pick { side } = Pick { side };
    [side, greatest] ranking::Winner { side, greatest } = Winner { side, greatest };
    [side] reduction::Cumsum { side } = Cumsum { side };
    [side] rows::Fit { side } = Fit { side };
    [axis, length] slicing::Compress { axis, length } = Compress { axis, length };
    [entries] slicing::Slice(entries) = Slice(entries);
    [slice] slicing::WithSlice(slice) = WithSlice(slice);
    [side, log] softmax::Softmax { side, log } = Softmax { side, log };
}

impl Mirror<schema::Choices> for Arc<Choices> {
    fn save(&self) -> Result<schema::Choices, String> {
        let order = self.order.clone().map(|order| Order(order).to_string());
        Ok(schema::Choices { order, memory: self.bytes, part: [self.part.index, self.part.count] })
    }

    fn load(
        schema::Choices { order, memory, part: [index, count] }: schema::Choices,
    ) -> Result<Self, String> {
        let order = order.map(|text| text.parse::<Order>()).transpose().map_err(|error| error.to_string())?;
        Ok(Arc::new(Choices {
            order: order.map(|order| order.0),
            bytes: memory,
            part: Part { index, count },
        }))
    }
}

impl Mirror<Vec<schema::Entry>> for slicing::Slice {
    fn save(&self) -> Result<Vec<schema::Entry>, String> {
        self.0.save()
    }

    fn load(saved: Vec<schema::Entry>) -> Result<Self, String> {
        Mirror::load(saved).map(slicing::Slice)
    }
}

impl Mirror<Vec<schema::Step>> for Expression {
    fn save(&self) -> Result<Vec<schema::Step>, String> {
        self.0.iter().map(Step::save).collect()
    }

    fn load(saved: Vec<schema::Step>) -> Result<Self, String> {
        Vec::load(saved).map(|steps| Expression(steps.into()))
    }
}

impl Mirror<schema::Node> for Record {
    fn save(&self) -> Result<schema::Node, String> {
        Ok(match self {
            &Record::Input(number) => schema::Node::Input(number),
            &Record::Weight { index, ref shape, untyped } => {
                schema::Node::Weight { index, shape: shape.save()?, untyped }
            }
            Record::Operation { operation, operands, .. } => {
                schema::Node::Operation { op: operation.save()?, operands: operands.clone() }
            }
        })
    }

    fn load(saved: schema::Node) -> Result<Record, String> {
        Ok(match saved {
            schema::Node::Input(number) => Record::Input(number),
            schema::Node::Weight { index, shape, untyped } => {
                Record::Weight { index, shape: Mirror::load(shape)?, untyped }
            }
            schema::Node::Operation { op, operands } => {
                Record::Operation { operation: Operation::load(op)?, operands, at: None }
            }
        })
    }
}

impl Mirror<schema::Graph> for Definition {
    fn save(&self) -> Result<schema::Graph, String> {
        let input = |Declared { name, dtype, shape }: &Declared| {
            Ok(schema::Input { name: name.clone(), dtype: dtype.save()?, shape: shape.save()? })
        };
        let output = |output: &NamedNode| schema::Output { name: output.name.clone(), node: output.node };
        Ok(schema::Graph {
            version: self.version,
            inputs: self.inputs.iter().map(input).collect::<Result<_, String>>()?,
            nodes: self.nodes.save()?,
            outputs: self.outputs.iter().map(output).collect(),
        })
    }

    fn load(schema::Graph { version, inputs, nodes, outputs }: schema::Graph) -> Result<Definition, String> {
        if !(1..=Definition::VERSION).contains(&version) {
            return Err(format!(
                "it has version {version}, and this einfach reads 1 to {}",
                Definition::VERSION
            ));
        }
        let input = |schema::Input { name, dtype, shape }| {
            Ok(Declared { name, dtype: Mirror::load(dtype)?, shape: Mirror::load(shape)? })
        };
        Ok(Definition {
            version,
            inputs: inputs.into_iter().map(input).collect::<Result<_, String>>()?,
            nodes: Mirror::load(nodes)?,
            outputs: outputs
                .into_iter()
                .map(|schema::Output { name, node }| NamedNode { name, node })
                .collect(),
            device: Default::default(),
            captured: Default::default(),
        })
    }
}
