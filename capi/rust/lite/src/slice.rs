//! The part of an axis that a view takes.

use std::ops::{Range, RangeFrom, RangeFull, RangeInclusive, RangeTo, RangeToInclusive};

use crate::error::{Result, invalid};

/// A range of one axis, with a step. An index is a range of one: its axis stays. See [`s!`].
///
/// [`s!`]: crate::s
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slice {
    start: usize,
    end: Option<usize>,
    step: usize,
}

impl Slice {
    /// Takes every `step`th item of the range.
    #[must_use]
    pub fn step(self, step: usize) -> Self {
        Self { step, ..self }
    }

    /// The start, end and step on an axis of `size` items.
    pub(crate) fn within(self, size: usize) -> Result<[usize; 3]> {
        let (start, end, step) = (self.start, self.end.unwrap_or(size), self.step);
        if start > end || end > size || step == 0 {
            return Err(invalid!("{start}..{end} by {step} is no part of an axis of {size} items"));
        }
        Ok([start, end, step.min(size.max(1))])
    }
}

macro_rules! conversions {
    ($($value:tt: $source:ty => $start:expr, $end:expr;)*) => {$(
        impl From<$source> for Slice {
            fn from($value: $source) -> Self {
                Self { start: $start, end: $end, step: 1 }
            }
        }
    )*};
}

conversions! {
    index: usize => index, Some(index.saturating_add(1));
    range: Range<usize> => range.start, Some(range.end);
    range: RangeFrom<usize> => range.start, None;
    range: RangeTo<usize> => 0, Some(range.end);
    range: RangeInclusive<usize> => *range.start(), Some(range.end().saturating_add(1));
    range: RangeToInclusive<usize> => 0, Some(range.end.saturating_add(1));
    _: RangeFull => 0, None;
}

/// One [`Slice`] for each leading axis: an index or a range, then perhaps `;` and a step.
///
/// ```
/// let tensor = lite::Tensor::from_slice(&[2, 3], &[0, 1, 2, 3, 4, 5])?;
/// assert_eq!(tensor.slice(lite::s![1, ..;2])?.to_vec::<i32>()?, [3, 5]);
/// # Ok::<(), lite::Error>(())
/// ```
#[macro_export]
macro_rules! s {
    ($($range:expr $(; $step:expr)?),* $(,)?) => {
        &[$($crate::Slice::from($range)$(.step($step))?),*]
    };
}
