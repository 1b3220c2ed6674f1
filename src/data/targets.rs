//! What the trees learn to predict.

use std::ops::Range;

use crate::support::error::{Error, Result, ensure};
use crate::support::memory::{copied, with_capacity};

/// The largest size of a target. Beyond it, sums of squared targets could overflow.
const MAX_TARGET: f64 = 1e140;

/// The shape of a prediction. Its *channels* are each output's number, or all the outputs' class shares in turn.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Outputs {
    /// This many numbers.
    Numbers(usize),
    /// A class for each output, out of this many.
    Classes(Vec<u32>),
}

impl Outputs {
    /// The number of outputs.
    pub fn count(&self) -> usize {
        match self {
            Self::Numbers(count) => *count,
            Self::Classes(classes) => classes.len(),
        }
    }

    /// The number of channels.
    pub fn channels(&self) -> usize {
        match self {
            Self::Numbers(count) => *count,
            Self::Classes(classes) => classes.iter().map(|&count| count as usize).sum(),
        }
    }

    /// The channels of each output.
    pub fn spans(&self) -> impl Iterator<Item = Range<usize>> + Clone {
        (0..self.count()).scan(0, move |end, output| {
            let start = *end;
            *end += if let Self::Classes(classes) = self { classes[output] as usize } else { 1 };
            Some(start..*end)
        })
    }
}

/// The training rows' targets.
#[derive(Debug, Clone)]
pub struct Targets {
    outputs: Outputs,
    /// Row after row: each output's number, or the channel of its class.
    values: Vec<f64>,
    n_outputs: usize,
}

impl Targets {
    /// Numbers, `n_outputs` for each row in turn.
    pub fn numbers(values: &[f64], n_outputs: usize) -> Result<Self> {
        let values = copied(values);
        if let Some(value) = values.iter().find(|value| value.is_nan() || value.abs() > MAX_TARGET) {
            let message = format!("y holds {value:e}; targets must lie within {MAX_TARGET:e} of zero");
            return Err(Error::Data(message));
        }
        Self::new(Outputs::Numbers(n_outputs), values)
    }

    /// Class numbers, one for each output for each row in turn. Output `i` has `n_classes[i]` classes.
    pub fn classes(labels: &[u32], n_classes: &[u32]) -> Result<Self> {
        let outputs = Outputs::Classes(n_classes.to_vec());
        let spans: Vec<_> = outputs.spans().collect();
        let mut values = with_capacity(labels.len());
        for (&label, span) in labels.iter().zip(spans.iter().cycle()) {
            ensure!(
                (label as usize) < span.len(),
                Data,
                "class {label} is not among the {} classes",
                span.len()
            );
            values.push((span.start + label as usize) as f64);
        }
        Self::new(outputs, values)
    }

    fn new(outputs: Outputs, values: Vec<f64>) -> Result<Self> {
        ensure!(
            outputs.count() > 0 && values.len().is_multiple_of(outputs.count()),
            Data,
            "{} targets do not make whole rows of {}",
            values.len(),
            outputs.count()
        );
        Ok(Self { n_outputs: outputs.count(), outputs, values })
    }

    /// The shape of a prediction.
    pub fn outputs(&self) -> &Outputs {
        &self.outputs
    }

    /// The number of rows.
    pub fn n_rows(&self) -> usize {
        self.values.len() / self.outputs.count()
    }

    /// A checksum of the targets. Saved forests hold it, so it must never change.
    pub fn checksum(&self) -> u32 {
        crc32fast::hash(bytemuck::cast_slice(&self.values))
    }

    /// A row's targets: each output's number, or the channel of its class.
    #[inline]
    pub fn row(&self, row: usize) -> &[f64] {
        &self.values[row * self.n_outputs..][..self.n_outputs]
    }
}
