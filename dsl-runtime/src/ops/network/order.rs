//! An order as data, in the form of opt_einsum's paths.

use std::fmt;
use std::str::FromStr;

use einfach_compiler::order::{self, Cut};
use einfach_shape_inference::limits::MAX_OPERANDS;

use super::refusal;
use crate::{Error, Result};

/// What stands between the path and the slices in the text of an order.
const SLICED: &str = "sliced";

/// The order in which the operands of a contraction are joined, and the labels that are sliced.
///
/// Its *path* is opt_einsum's: each step takes the operands at some positions out of the list, and appends their
/// result. It prints and parses as Python writes that. Slices follow as `sliced [(3, 2)]`, which cuts label number 3,
/// counted from 0 as they first appear, in 2 pieces.
///
/// ```
/// # use einfach::network::Order;
/// let order: Order = "[(1, 2), (0, 1)]".parse()?;
/// assert_eq!(order, Order::from_path([[1, 2], [0, 1]])?);
/// assert_eq!(order.to_string(), "[(1, 2), (0, 1)]");
/// # Ok::<(), einfach::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Order(pub(crate) order::Order);

impl Order {
    /// The order of a path, without slices. A step of more than two operands joins them from the left.
    ///
    /// # Errors
    /// A step is empty, or names a position twice or past the end of the list.
    #[track_caller]
    pub fn from_path(path: impl IntoIterator<Item = impl AsRef<[usize]>>) -> Result<Order> {
        let path: Vec<_> = path.into_iter().collect();
        let count = 1 + path.iter().map(|step| step.as_ref().len().saturating_sub(1)).sum::<usize>();
        if count > MAX_OPERANDS {
            return Err(refusal(format!(
                "a path joins at most {MAX_OPERANDS} operands, and this one {count}"
            )));
        }
        let (mut list, mut pairs) = (Vec::from_iter(0..count), Vec::new());
        for (number, step) in path.iter().map(AsRef::as_ref).enumerate() {
            let mut positions = step.to_vec();
            positions.sort_unstable();
            positions.dedup();
            if positions.len() < step.len() || positions.last().is_none_or(|&last| last >= list.len()) {
                let left = list.len();
                return Err(refusal(format!(
                    "step {number} of the path is {step:?}, but must name different positions among the {left} operands that are left"
                )));
            }
            let joined = step[1..].iter().fold(list[step[0]], |left, &right| {
                pairs.push([left, list[right]]);
                count + pairs.len() - 1
            });
            for position in positions.into_iter().rev() {
                list.remove(position);
            }
            list.push(joined);
        }
        Ok(Order(order::Order { pairs, cuts: Vec::new() }))
    }

    /// Its path.
    pub fn path(&self) -> Vec<[usize; 2]> {
        let count = self.0.pairs.len() + 1;
        let mut list = Vec::from_iter(0..count);
        let step = |(joined, pair): (usize, &[usize; 2])| {
            let [a, b] = pair.map(|number| list.partition_point(|&other| other < number));
            list.remove(a.max(b));
            list.remove(a.min(b));
            list.push(joined);
            [a, b]
        };
        (count..).zip(&self.0.pairs).map(step).collect()
    }
}

impl fmt::Display for Order {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let path: Vec<(usize, usize)> = self.path().into_iter().map(Into::into).collect();
        let cuts: Vec<(usize, usize)> = self.0.cuts.iter().map(|cut| (cut.index, cut.pieces)).collect();
        if cuts.is_empty() { write!(f, "{path:?}") } else { write!(f, "{path:?} {SLICED} {cuts:?}") }
    }
}

impl FromStr for Order {
    type Err = ParseOrderError;

    fn from_str(text: &str) -> Result<Order, ParseOrderError> {
        let (path, cuts) = text.split_once(SLICED).unwrap_or((text, "[]"));
        let cut = |numbers: Vec<usize>| match numbers[..] {
            [index, pieces] if pieces > 1 => Some(Cut { index, pieces }),
            _ => None,
        };
        let cuts = tuples(cuts).and_then(|cuts| cuts.into_iter().map(cut).collect());
        let Some((path, cuts)) = tuples(path).zip(cuts) else {
            return Err(ParseOrderError(format!(
                "an order is a path such as `[(1, 2), (0, 1)]`, perhaps with slices such as `{SLICED} [(3, 2)]`"
            )));
        };
        let Order(whole) = Order::from_path(path).map_err(|error| ParseOrderError(error.message()))?;
        Ok(Order(order::Order { cuts, ..whole }))
    }
}

/// Text that is no [`Order`]. It has no line of code, since the text comes from outside.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ParseOrderError(String);

impl fmt::Display for ParseOrderError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for ParseOrderError {}

impl From<ParseOrderError> for Error {
    #[track_caller]
    fn from(error: ParseOrderError) -> Error {
        refusal(error.0)
    }
}

/// Lists of numbers in a list, with either kind of bracket.
fn tuples(text: &str) -> Option<Vec<Vec<usize>>> {
    let inner = text.trim().strip_prefix(['[', '('])?.strip_suffix([']', ')'])?;
    let tuple = |text: &str| {
        let numbers =
            text.trim_start_matches(',').trim().strip_prefix(['[', '('])?.strip_suffix([']', ')'])?;
        numbers.trim().split_terminator(',').map(|number| number.trim().parse().ok()).collect()
    };
    inner.trim().trim_end_matches(',').split_inclusive([']', ')']).map(|text| tuple(text.trim())).collect()
}
