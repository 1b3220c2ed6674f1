//! What a leaf adds to an ensemble's sum: its values, or a vote.

use crate::tree::{LeafKind, Tree};

/// How trees' class predictions are combined.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Voting {
    /// Average the leaves' class shares.
    #[default]
    Soft,
    /// Each tree casts one vote, for its leaf's commonest class. Of equally common classes, the first gets it.
    Hard,
}

impl Voting {
    /// Adds a leaf's prediction to the sum of each channel.
    #[inline(always)]
    pub(crate) fn add(self, tree: &Tree, leaf: usize, sums: &mut [f64]) {
        self.cast(tree, leaf, |channel, value| sums[channel] += value);
    }

    /// Gives `visit` a leaf's prediction as `(channel, value)` pairs, in increasing order of channel. Other channels
    /// are zero. Only class shares can vote, so any other leaf gives its values.
    #[inline(always)]
    pub(crate) fn cast(self, tree: &Tree, leaf: usize, mut visit: impl FnMut(usize, f64)) {
        if self == Self::Soft || tree.shape().leaf_kind != LeafKind::Shares {
            return tree.leaf_values(leaf, visit);
        }
        // A leaf's channels are in order, so one pass meets each output's classes in turn.
        let mut later_outputs = tree.shape().outputs.spans();
        let Some(mut output) = later_outputs.next() else { return };
        let mut best_channel = 0;
        let mut best_share = 0.0;
        tree.leaf_values(leaf, |channel, share| {
            while channel >= output.end
                && let Some(next) = later_outputs.next()
            {
                visit(best_channel, 1.0);
                best_channel = next.start;
                best_share = 0.0;
                output = next;
            }
            if share > best_share {
                best_channel = channel;
                best_share = share;
            }
        });
        visit(best_channel, 1.0);
        // Only a tree that was built by hand or read from a file can have an output with no share at all.
        later_outputs.for_each(|output| visit(output.start, 1.0));
    }
}

/// The index of the first of the highest values.
pub(super) fn first_highest(values: &[f64]) -> usize {
    (0..values.len()).fold(0, |best, index| if values[index] > values[best] { index } else { best })
}
