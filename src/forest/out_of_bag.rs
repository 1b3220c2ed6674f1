//! Predicts each training row from the trees that did not see it: a pass apart from fitting, in tree order.

use std::sync::Arc;

use crate::error::{ensure, table};
use crate::{
    Bag, Control, Error, Float, Forest, Matrix, Member, Result, Sampler, Shape, Targets, Voting, predict,
};

/// The bags of this many trees are held at once, as one bit for each row.
const TREES_AT_ONCE: usize = 128;

/// Running sums of out-of-bag predictions.
#[derive(Debug, Clone)]
pub struct OutOfBag {
    channels: usize,
    voting: Voting,
    sums: Vec<f64>,
    counts: Vec<u32>,
}

impl OutOfBag {
    /// Sums for `n_rows` training rows, of no trees yet.
    pub fn new(n_rows: usize, shape: &Shape, voting: Voting) -> Result<Self> {
        let channels = shape.outputs.channels();
        Ok(Self { channels, voting, sums: table(n_rows, channels, 0.0)?, counts: vec![0; n_rows] })
    }

    /// Adds a forest's trees. `matrix` is the one that they were trained on, as prediction takes it.
    pub fn add<T: Float>(&mut self, forest: &Forest, matrix: Matrix<T>, control: Control) -> Result<()> {
        let (channels, voting) = (self.channels, self.voting);
        ensure!(
            matrix.shape()[0] == self.counts.len() && forest.shape().outputs.channels() == channels,
            "these are not the rows or outputs that the sums are for"
        );
        let block_rows = forest.block_rows(&matrix, channels, control)?;
        for members in forest.members.chunks(TREES_AT_ONCE) {
            let absences = absences(members, self.counts.len(), control)?;
            let blocks = self.sums.chunks_mut(block_rows * channels).zip(self.counts.chunks_mut(block_rows));
            predict::for_each_block(matrix, block_rows, blocks, control, |block, range, (sums, counts)| {
                let mut rows = vec![0; range.len() + 1];
                for (member, absent) in members.iter().zip(&absences) {
                    let mut len = 0;
                    for row in range.clone() {
                        rows[len] = row - range.start;
                        len += (absent[row / 64] >> (row % 64) & 1) as usize;
                    }
                    block.walk(
                        (1, |_| &*member.tree),
                        (len, |index| rows[index]),
                        control,
                        |_, start, leaves| {
                            for (&row, &leaf) in rows[start..].iter().zip(leaves) {
                                voting.add(&member.tree, leaf as usize, &mut sums[row * channels..]);
                                counts[row] += 1;
                            }
                        },
                    )?;
                }
                Ok(())
            })?;
        }
        Ok(())
    }

    /// For each row in turn, the mean of each channel: NaN if every tree saw the row.
    pub fn into_means(mut self) -> Vec<f64> {
        for (sums, &count) in self.sums.chunks_mut(self.channels).zip(&self.counts) {
            sums.iter_mut().for_each(|sum| *sum /= f64::from(count));
        }
        self.sums
    }

    /// The weighted mean squared error of the rows that have a prediction, with classes as one-hot targets.
    pub(super) fn squared_error(&self, targets: &Targets, weights: Option<&[f64]>) -> f64 {
        let has_classes = matches!(targets.outputs(), crate::Outputs::Classes(_));
        let (mut error, mut total) = (0.0, 0.0);
        for (row, (sums, &count)) in self.sums.chunks(self.channels).zip(&self.counts).enumerate() {
            let (weight, truth) = (weights.map_or(1.0, |weights| weights[row]), targets.row(row));
            let target = |channel: usize| {
                if has_classes { truth.contains(&(channel as f64)).into() } else { truth[channel] }
            };
            if count > 0 {
                let misses =
                    sums.iter().enumerate().map(|(channel, sum)| sum / f64::from(count) - target(channel));
                error += weight * misses.map(|miss| miss * miss).sum::<f64>();
                total += weight;
            }
        }
        error / total
    }
}

/// For each tree, one bit for each row, set if the row is out of its bag.
fn absences(members: &[Member], n_rows: usize, control: Control) -> Result<Vec<Vec<u64>>> {
    let origins: Option<Vec<_>> = members.iter().map(|member| member.origin.as_ref()).collect();
    let origins = origins
        .filter(|origins| origins.iter().all(|origin| origin.bagging.n_rows == n_rows))
        .ok_or_else(|| {
            Error::Invalid(
                "some trees were not grown on these rows, so none is known to be out of bag".into(),
            )
        })?;
    let mut absences = Vec::new();
    for origins in origins.chunk_by(|a, b| Arc::ptr_eq(&a.bagging, &b.bagging)) {
        let sampler = Sampler::new(&origins[0].bagging)?;
        absences.extend(control.map_with(origins, Bag::default, |bag, origin| {
            sampler.draw(origin.seed, bag);
            let word = |start: usize| {
                (start..n_rows.min(start + 64))
                    .fold(0, |bits, row| bits | u64::from(sampler.is_out(bag, row)) << (row % 64))
            };
            Ok((0..n_rows).step_by(64).map(word).collect())
        })?);
    }
    Ok(absences)
}
